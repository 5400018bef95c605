"""Benchmarks of traffic through a standalone service, beside its peers."""
