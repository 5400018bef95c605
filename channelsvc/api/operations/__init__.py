"""Lookups, checks and writes that more than one controller uses."""
