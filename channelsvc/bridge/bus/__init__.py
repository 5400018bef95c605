"""Brokers, as the event loop sees them."""
