"""Choosing a backend, connecting to it and checking its health."""
