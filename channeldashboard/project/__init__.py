"""Project > Network > Channels, and the tab on a network's page."""
