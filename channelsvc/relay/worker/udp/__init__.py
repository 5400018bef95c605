"""Sorting UDP datagrams into flows and forwarding them."""
