"""The messages that the API, conductors and agents exchange."""
