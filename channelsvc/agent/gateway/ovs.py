"""Gateways' ports on Open vSwitch's integration bridge."""

import json
from typing import Any, NamedTuple

from channelsvc.agent import commands
from channelsvc.model.wire.plan import PortPlan

_OWNER = "channelsvc-owner"
# Neutron's VLAN for ports that may reach nothing yet. With no tag a port
# would hear every network until Neutron's agent came to it. OVN ignores it.
_DEAD_VLAN = 4095


class OvsPort(NamedTuple):
    """An OVS port that a gateway has added."""

    owner: str
    #: Neutron's id of it.
    port_id: str
    #: Neutron's agent or ovn-controller has connected it to its network.
    wired: bool


class IntegrationBridge:
    """The bridge, through ``ovs-vsctl``. Methods raise ``OSError``."""

    def __init__(self, bridge: str, connection: str | None) -> None:
        self._bridge = bridge
        self._options = ["--timeout=10", "--format=json"]
        if connection:
            self._options.append(f"--db={connection}")

    def ovs_ports(self) -> dict[str, OvsPort]:
        """Return the ports of every gateway that uses this switch, by name."""
        owned = f'external_ids:{_OWNER}!=""'
        ports, interfaces = (
            json.loads(line)["data"]
            for line in self._run(
                ["--columns=name,tag", "find", "Port", owned],
                ["--columns=name,external_ids", "find", "Interface", owned],
            ).splitlines()
        )
        tagged = {name for name, tag in ports if _is_live(tag)}
        ovs_ports = {}
        for name, (_, pairs) in interfaces:
            ids = dict(pairs)
            ovs_ports[name] = OvsPort(
                ids[_OWNER],
                ids.get("iface-id", ""),
                name in tagged or ids.get("ovn-installed") == "true",
            )
        return ovs_ports

    def plugged_by_others(self) -> set[str]:
        """Return the Neutron ports that others have plugged, by id.

        The record of a device that is gone, as after a reboot, does not count.
        """
        found = self._run(
            [
                *("--columns=external_ids", "find", "Interface", "ofport>0"),
                'external_ids:iface-id!=""',
            ]
        )
        every = (dict(pairs) for ((_, pairs),) in json.loads(found)["data"])
        return {ids["iface-id"] for ids in every if _OWNER not in ids}

    def is_userspace(self) -> bool:
        kind = self._run(["get", "Bridge", self._bridge, "datapath_type"])
        return kind.strip() == "netdev"

    def add(self, name: str, owner: str, port: PortPlan, wait: bool) -> None:
        """Add a port, marked as ours in the same transaction.

        :param wait: for the switch to apply it, which takes longer with each
            port that it has. Otherwise it can apply many at once.
        """
        ids = {
            _OWNER: owner,
            "iface-id": port.id,
            "iface-status": "active",
            "attached-mac": port.mac_address,
        }
        pairs = [f"external_ids:{key}={json.dumps(ids[key])}" for key in ids]
        self._run(
            ["add-port", self._bridge, name, f"tag={_DEAD_VLAN}", pairs[0]],
            ["set", "Interface", name, *pairs],
            wait=wait,
        )

    def remove(self, name: str) -> None:
        self._run(["--if-exists", "del-port", name])

    def _run(self, *steps: list[str], wait: bool = True) -> str:
        words = [] if wait else ["--no-wait"]
        words += [word for step in steps for word in ("--", *step)]
        return commands.run("ovs-vsctl", *self._options, *words)


def _is_live(tag: Any) -> bool:
    return isinstance(tag, int) and tag != _DEAD_VLAN
