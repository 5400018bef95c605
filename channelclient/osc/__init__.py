"""The ``openstack channel`` commands.

``openstack`` imports all of these modules whatever command it runs, so they
import the client, and with it pydantic, only for type checking.
"""
