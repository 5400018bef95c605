"""The security group rules that let connections into guests.

Rules are mappings with Neutron's own field names.
"""

from collections.abc import Iterable, Mapping
import ipaddress
import itertools
import shlex
from typing import Any

#: Where connections come from, but for a binding in port mode.
LINK_LOCAL = "169.254.169.254"

Rule = Mapping[str, Any]


def rules(ports: Iterable[int], sources: Iterable[str]) -> list[Rule]:
    """Return the fewest rules that admit some addresses to some TCP ports."""
    runs = itertools.groupby(enumerate(sorted(ports)), lambda x: x[1] - x[0])
    ranges = [[port for _, port in run] for _, run in runs]
    return [
        {
            "direction": "ingress",
            "ethertype": f"IPv{source.version}",
            "protocol": "tcp",
            "port_range_min": each[0],
            "port_range_max": each[-1],
            "remote_ip_prefix": str(source),
        }
        for source in map(ipaddress.ip_network, sources)
        for each in ranges
    ]


def missing(wanted: Iterable[Rule], present: Iterable[Rule]) -> list[Rule]:
    """Return the wanted rules that no present rule makes needless."""
    present = list(present)
    return [x for x in wanted if not any(_covers(y, x) for y in present)]


def command(rule: Rule, group: str) -> str:
    """Return the command line that adds a rule to a group."""
    ports = dict.fromkeys([rule["port_range_min"], rule["port_range_max"]])
    family = " --ethertype IPv6" if rule["ethertype"] == "IPv6" else ""
    return (
        f"openstack security group rule create --ingress{family} --protocol "
        f"tcp --dst-port {':'.join(map(str, ports))} --remote-ip "
        f"{rule['remote_ip_prefix']} {shlex.quote(group)}"
    )


def _covers(rule: Rule, wanted: Rule) -> bool:
    source = wanted["remote_ip_prefix"]
    return (
        rule["direction"] == "ingress"
        and rule["ethertype"] == wanted["ethertype"]
        and rule.get("protocol") in (None, "tcp", "6")
        and (rule.get("port_range_min") or 1) <= wanted["port_range_min"]
        and (rule.get("port_range_max") or 65535) >= wanted["port_range_max"]
        and not rule.get("remote_group_id")
        and not rule.get("remote_address_group_id")
        and ipaddress.ip_network(source).overlaps(
            ipaddress.ip_network(rule.get("remote_ip_prefix") or source, False)
        )
    )
