"""Tenant networks in isolated namespaces, for the demo and the tests."""
