"""A project's quota, and the addresses that its own backends may have."""

from collections.abc import Iterable, Iterator
import ipaddress
from typing import Annotated

from pydantic import Field

from channelsvc import forbidden_addresses
from channelsvc.model import text
from channelsvc.model.base import Model, Since

UNLIMITED = -1

Allowance = Annotated[int, Field(ge=UNLIMITED, le=2**31 - 1)]


class QuotaSpec(Model):
    """What an admin sets for a project."""

    channels: Allowance | None = Field(
        default=None,
        description="The most channels; -1 for no limit, null for the "
        "default.",
    )
    bindings: Allowance | None = Field(
        default=None,
        description="The most bindings, not counting those that rules make; "
        "-1 for no limit, null for the default.",
    )
    backend_cidrs: text.Distinct[text.Cidr] = Field(
        default=[],
        max_length=64,
        description="With any, the project may create channels whose "
        "backends are inside these.",
    )
    port_backends: Annotated[bool, Since("1.1")] = Field(
        default=False,
        description="The project may create channels whose backends are its "
        "own Neutron ports.",
    )


class UnreadableQuota(QuotaSpec):
    """A quota whose stored ``backend_cidrs`` cannot be read, so allow none."""


def allowed_cidrs(backend_cidrs: Iterable[str]) -> list[str]:
    """Return a project's CIDRs, without the addresses reserved for admins."""
    return [part for cidr in backend_cidrs for part in _permitted(cidr)]


def _permitted(cidr: str) -> Iterator[str]:
    network = ipaddress.ip_network(cidr)
    clashes = [
        reserved.prefixlen
        for reserved in forbidden_addresses.NETWORKS
        if reserved.version == network.version and reserved.overlaps(network)
    ]
    if not clashes:
        yield cidr
    elif min(clashes) > network.prefixlen:
        for half in network.subnets():
            yield from _permitted(str(half))
