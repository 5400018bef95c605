"""Flags of the commands, and how their values become API fields."""
