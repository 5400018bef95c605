"""Prometheus metrics, and this host's part of a diagnosis."""
