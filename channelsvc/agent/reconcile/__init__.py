"""Compares the plan with the relay's state, and applies the difference."""
