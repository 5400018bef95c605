"""Queries on what conductors copy from the inventory and from agents."""
