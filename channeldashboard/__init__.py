"""Horizon panels for the channel service."""
