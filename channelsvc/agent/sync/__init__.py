"""Fetches plans from the conductors, stores them, and reports status back."""
