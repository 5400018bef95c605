"""Resolves backends to the addresses that the data plane may connect to."""
