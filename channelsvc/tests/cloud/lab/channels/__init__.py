"""The channel service and its panels, installed by the install guide."""
