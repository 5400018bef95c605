"""OVN's metadata port of a network, and the hosts whose guests need it.

Like ``traits``, these travel among the network's anchors, so that a release
which does not know them ignores them.
"""

from collections.abc import Iterable
import json
from typing import Self
import zlib

import pydantic

from channelsvc.model.base import Model

_PREFIX = "metadata-port:"
#: Begins the anchors that the networks with a guest on one host share.
HOST_PREFIX = "metadata-host:"
# A host asks for its networks a shard at a time. Reading a thousand in one
# answer left the agent's heap far larger for good.
_SHARDS = 16
#: An agent with ``serve_metadata`` reports this one, which no network has.
SERVING_ANCHOR = "serves-metadata"


def host_anchor(host: str, network_id: str) -> str:
    """Mark a network as having a guest on a host, or migrating to it."""
    return f"{HOST_PREFIX}{zlib.crc32(network_id.encode()) % _SHARDS}:{host}"


def host_anchors(host: str) -> set[str]:
    """Return every ``host_anchor`` that a host can have."""
    return {f"{HOST_PREFIX}{shard}:{host}" for shard in range(_SHARDS)}


class MetadataPort(Model):
    """The ``network:distributed`` port, which every host may plug at once."""

    model_config = pydantic.ConfigDict(extra="ignore")

    id: str
    mac_address: str
    mtu: int | None = None
    #: Each with its subnet's prefix length. Only subnets with DHCP give one.
    addresses: list[str] = []

    def as_anchors(self, network_id: str) -> list[str]:
        # An anchor's length is limited, so each address has its own.
        fixed = self.model_dump_json(exclude={"addresses"})
        return [
            f"{_PREFIX}{network_id}:port:{fixed}",
            *(f"{_PREFIX}{network_id}:address:{x}" for x in self.addresses),
        ]

    @classmethod
    def from_anchors(cls, anchors: Iterable[str]) -> Self | None:
        parts = [x.split(":", 3)[2:] for x in anchors if x.startswith(_PREFIX)]
        addresses = sorted(value for name, value in parts if name == "address")
        for name, value in parts:
            if name == "port":
                return cls(**json.loads(value), addresses=addresses)
        return None
