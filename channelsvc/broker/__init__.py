"""RabbitMQ and its libraries, below the level of messages."""
