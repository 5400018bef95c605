"""Limits that keep one guest or network from exhausting a worker."""
