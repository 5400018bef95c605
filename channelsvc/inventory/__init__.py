"""Networks, ports and servers: from Neutron and Nova, or from a file."""
