"""Operator services for VMs on isolated OpenStack networks."""
