"""Renders channels as HAProxy configuration. Nothing here does I/O."""
