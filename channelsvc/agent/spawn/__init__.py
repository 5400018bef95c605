"""Starts and supervises the data plane's processes, for [agent] spawn."""
