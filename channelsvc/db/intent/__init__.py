"""Queries on what users set: channels, bindings, rules and quotas."""
