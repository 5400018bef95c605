"""What other processes may import: the messages and the agent's client."""
