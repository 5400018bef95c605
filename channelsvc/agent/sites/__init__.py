"""Finds where a host can listen. Only this code can tell OVN from OVS."""
