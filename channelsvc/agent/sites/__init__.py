"""Where a host can listen: the only code that knows OVN from OVS."""
