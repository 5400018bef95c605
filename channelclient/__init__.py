"""The Python client and the ``openstack`` plugin of the channel service.

Nothing is imported here: every run of ``openstack`` loads this package, and
so do backends that only check signatures.
"""
