"""Connections into guests: tunnels, targets, and dialling from a site."""
