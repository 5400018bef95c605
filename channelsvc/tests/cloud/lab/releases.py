"""The OpenStack releases that a cloud can run, and how each is set up."""

import dataclasses
import pathlib

from channelsvc.tests import servers
from channelsvc.tests.cloud.lab import layout

_QUEUE_OPTIONS = "\n".join(
    f"{name} = {value}" for name, value in servers.KOLLA_QUEUE_OPTIONS.items()
)
_KOLLA_SETTINGS = f"""
[oslo_messaging_rabbit]
{_QUEUE_OPTIONS}

[keystone_authtoken]
memcached_servers = controller:{servers.Memcached.default_port}
memcache_security_strategy = ENCRYPT
memcache_secret_key = {servers.PASSWORD}
"""


@dataclasses.dataclass(frozen=True)
class Release:
    name: str
    #: The lock of the channel service and Horizon. With none, both run from
    #: the virtualenv that runs the tests.
    constraints: pathlib.Path | None
    #: Whether every service gets Kolla's queue options and memcached, with a
    #: broker that refuses transient queues.
    like_kolla: bool

    @property
    def requirements(self) -> pathlib.Path:
        """The lock of Keystone, Neutron, Nova and Placement."""
        return layout.SOURCE / f"locks/openstack-{self.name}.txt"

    @property
    def settings(self) -> str:
        """What is appended to the configuration file of every service."""
        return _KOLLA_SETTINGS if self.like_kolla else ""


NEWEST = Release("newest", constraints=None, like_kolla=False)
OLDEST = Release(
    "2026.1", layout.CHECKOUT / "constraints-2026.1.txt", like_kolla=True
)
_BY_NAME = {release.name: release for release in (OLDEST, NEWEST)}
#: What ``tools/cloud`` boots with each of Neutron's mechanism drivers.
BY_BACKEND = {"ovn": NEWEST, "ovs": OLDEST}


def current() -> Release:
    """Return the release of the cloud that this process is in."""
    return _BY_NAME[(layout.STATE / "openstack-release").read_text()]
