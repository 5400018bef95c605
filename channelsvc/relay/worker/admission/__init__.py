"""Identifying a caller, and deciding whether it may use a binding."""
