"""Connections to brokers, behind an interface that never blocks."""
