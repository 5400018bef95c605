"""Copying networks from the inventory into SQL."""
