"""Admin > Network > Channels."""
