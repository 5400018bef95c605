"""OpenStack's own services, and the servers that they share."""
