"""Accepting TCP connections and carrying their bytes."""
