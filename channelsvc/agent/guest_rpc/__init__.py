"""Tells the bridge which guests to serve, and creates their links."""
