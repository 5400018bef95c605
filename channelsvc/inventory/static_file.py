"""The format of the static inventory file."""

from collections.abc import Iterator
import re
from typing import Annotated, Self

import pydantic

from channelsvc import yamlfile
from channelsvc.model import base, text
from channelsvc.model.observed.network import (
    AddressPair,
    Network,
    Port,
    namespace_anchor,
)

# It becomes a file name under /run/netns.
_NAMESPACE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:@+-]{0,254}")


def _namespace(value: str) -> str:
    if not _NAMESPACE.fullmatch(value):
        raise ValueError(
            f"{base.quote(value)} is not a name from `ip netns list`: use "
            "letters, digits and _.:@+- and give no path"
        )
    return value


class _Port(base.Model):
    id: text.Uuid
    fixed_ips: list[text.Address]
    mac_address: text.Mac | None = None
    project_id: text.ProjectId | None = None
    instance_id: text.Uuid | None = None
    instance_metadata: dict[str, str] = {}
    host: Annotated[str, pydantic.Field(pattern=r"^[!-~]{1,255}$")] | None = (
        None
    )
    port_security_enabled: bool = True
    allowed_address_pairs: list[text.Cidr] = []


class _Network(base.Model):
    id: text.Uuid
    name: text.Name
    project_id: text.ProjectId
    namespace: Annotated[str, pydantic.AfterValidator(_namespace)]
    tags: text.Tags = []
    shared: bool = False
    ports: list[_Port] = []


class _File(base.Model):
    networks: list[_Network]

    @pydantic.model_validator(mode="after")
    def _nothing_twice(self) -> Self:
        first: dict[tuple[str, str], yamlfile.Location] = {}
        for kind, value, location in self._unique_values():
            other = first.setdefault((kind, value), location)
            if other != location:
                cause = (
                    f"{base.quote(value)} is already the {kind} of "
                    f"{base.field_path(other[:-1])}; each needs its own"
                )
                # Unlike a ValueError, this keeps the place, and so the line.
                raise pydantic.ValidationError.from_exception_data(
                    "inventory",
                    [
                        {
                            "type": "value_error",
                            "loc": location,
                            "input": value,
                            "ctx": {"error": cause},
                        }
                    ],
                )
        return self

    def _unique_values(self) -> Iterator[tuple[str, str, yamlfile.Location]]:
        for index, network in enumerate(self.networks):
            here = ("networks", index)
            yield "network id", network.id, (*here, "id")
            yield "namespace", network.namespace, (*here, "namespace")
            for position, port in enumerate(network.ports):
                yield "port id", port.id, (*here, "ports", position, "id")


def load(path: str) -> dict[str, Network]:
    """Return a file's networks by id.

    :raises yamlfile.FileError: with the line, if it is wrong.
    """
    return {
        entry.id: Network(
            id=entry.id,
            name=entry.name,
            project_id=entry.project_id,
            tags=entry.tags,
            shared=entry.shared,
            trusted=True,
            anchors=[namespace_anchor(entry.namespace)],
            ports=[_port(port, entry) for port in entry.ports],
        )
        for entry in yamlfile.load(path, _File).networks
    }


def _port(port: _Port, network: _Network) -> Port:
    return Port(
        id=port.id,
        project_id=port.project_id or network.project_id,
        fixed_ips=port.fixed_ips,
        mac_address=port.mac_address,
        address_pairs=[
            AddressPair(cidr=cidr) for cidr in port.allowed_address_pairs
        ],
        filtered=port.port_security_enabled,
        instance_id=port.instance_id,
        instance_metadata=port.instance_metadata,
        host=port.host,
    )
