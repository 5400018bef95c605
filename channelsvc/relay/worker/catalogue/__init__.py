"""Telling a guest which channels are open to it."""
