"""Plugs the Neutron ports of ``port`` mode bindings into this host."""
