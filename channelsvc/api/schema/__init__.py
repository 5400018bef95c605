"""The shapes of requests and responses, and how they are parsed."""
