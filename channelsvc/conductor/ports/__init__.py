"""The Neutron ports of ``port`` mode bindings."""
