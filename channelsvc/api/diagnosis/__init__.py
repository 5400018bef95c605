"""Diagnosing a binding: ``gathering`` finds the facts, and the rest judge."""
