"""A stand-in for Keystone, Neutron and Nova that counts what it is asked.

Its answers are encoded beforehand, so it takes little of the machine. They
have the shape of ML2/OVN's, with the fields that the conductor asks for. As in
Neutron, a change raises a port's revision and dates it, and ``changed_since``
works only while ``filter_validation`` is off. It answers far sooner than
Neutron, which loads a port whole whatever fields are asked for.
"""

import bisect
from collections.abc import Callable
from http import server
import json
import threading
import time
from typing import Any, NamedTuple
from urllib import parse

from oslo_config import cfg
import oslo_messaging

from channelsvc.tests.bench.fleet.layout import (
    CIDR,
    METADATA_MAC,
    Guest,
    Layout,
    Tenancy,
)

PORT = 9696
URL = f"http://127.0.0.1:{PORT}"

Query = dict[str, list[str]]
#: An id, and the JSON of what has it.
Item = tuple[str, str]

_TOKEN = {
    "methods": ["password"],
    "expires_at": "2999-01-01T00:00:00Z",
    "project": {"id": "service"},
    "roles": [{"id": "service", "name": "service"}],
}


_TIME = "%Y-%m-%dT%H:%M:%SZ"
_NO_NETWORK = {"type": "NetworkNotFound", "message": "not found", "detail": ""}
_REFUSAL = {
    "type": "HTTPBadRequest",
    "message": "['changed_since'] is invalid attribute for filtering",
    "detail": "",
}


class Poll(NamedTuple):
    """All that Neutron was asked from one listing or count of networks on."""

    began: float
    requests: int = 0
    ports: int = 0


class _Revision(NamedTuple):
    guest: Guest
    number: int
    updated_at: str


class Neutron:
    def __init__(self, layout: Layout, port: int = PORT) -> None:
        self._filter_validation = False
        self._notify: Callable[[str, object], object] = lambda *_: None
        self._counted_last = False
        self._revisions: dict[str, _Revision] = {}
        # Ports with only their id, network and revision: all by network, and
        # those that changed after the start by id.
        self._brief: dict[str, list[Item]] = {}
        self._changed: dict[str, tuple[str, Item]] = {}
        self._lock = threading.Lock()
        self._polls: list[Poll] = []
        self._owners: dict[str, str] = {}
        self._items: dict[str, dict[str, list[Item]]] = {
            name: {} for name in ("networks", "subnets", "ports", "agents")
        }
        for network in layout.networks.values():
            self._put(network, time.strftime(_TIME, time.gmtime(0)))
        self._changed.clear()
        self._survey = sorted(
            _item(
                id=network.id,
                project_id=network.project_id,
                revision_number=2,
                shared=False,
            )
            for network in layout.networks.values()
        )
        self.server = _Server(("127.0.0.1", port), _Handler)
        self.server.neutron = self
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def validate_filters(self) -> None:
        """Refuse ``changed_since`` from now on, as Neutron does by default."""
        self._filter_validation = True

    def send_notifications(self, config: str, topic: str) -> None:
        """Announce requests for ports, on the bus that a file configures."""
        conf = cfg.ConfigOpts()
        conf([f"--config-file={config}"])
        oslo_messaging.set_transport_defaults("neutron")
        transport = oslo_messaging.get_notification_transport(conf)
        notifier = oslo_messaging.Notifier(
            transport, "network.stand-in", "messagingv2", topics=[topic]
        )
        self._notify = lambda event, body: notifier.info({}, event, body)

    def create_port(self, body: object) -> None:
        """Refuse it, as Neutron does for a network that does not exist."""
        self._count(False, 0)
        self._notify("port.create.start", body)
        raise _Refusal(404, _NO_NETWORK)

    def put(self, network: Tenancy) -> None:
        """Replace a network's ports."""
        self._put(network, time.strftime(_TIME, time.gmtime()))

    def _put(self, network: Tenancy, now: str) -> None:
        for guest in network.guests:
            self._owners[guest.server_id] = network.project_id
        self._items["networks"][network.id] = [_network(network)]
        self._items["subnets"][network.id] = [_subnet(network)]
        whole, brief = [], []
        for guest in _metadata_port(network), *network.guests:
            key = guest.port_id
            last = revision = self._revisions.get(key)
            if revision is None or revision.guest != guest:
                number = revision.number + 1 if revision else 1
                revision = self._revisions[key] = _Revision(guest, number, now)
            item = _item(
                id=key, network_id=network.id, revision_number=revision.number
            )
            if revision is not last:
                self._changed[key] = now, item
            whole.append(_port(network, revision))
            brief.append(item)
        self._items["ports"][network.id] = whole
        self._brief[network.id] = brief

    def polls(self, since: float) -> list[Poll]:
        """Return those that began after a time; the last is under way."""
        with self._lock:
            return [poll for poll in self._polls if poll.began >= since]

    def answer(self, path: str, query: Query) -> str:
        if path == "/v3/auth/tokens":
            return json.dumps({"token": _TOKEN})
        if path == "/servers/detail":
            [key] = query["uuid"]
            found = {"id": key, "tenant_id": self._owners[key]}
            return json.dumps({"servers": [found]})
        name = path.removeprefix("/v2.0/")
        counted, self._counted_last = self._counted_last, False
        if name == "network-ip-availabilities":
            self._count(True, 0)
            self._counted_last = True
            used = [
                {"network_id": key, "used_ips": len(ports)}
                for key, ports in list(self._brief.items())
            ]
            return json.dumps({"network_ip_availabilities": used})
        chosen = query.get("id", []) + query.get("network_id", [])
        dated = "changed_since" in query
        surveying = name == "networks" and not (chosen or dated)
        if dated and self._filter_validation:
            self._count(False, 0)
            raise _Refusal(400, _REFUSAL)
        if surveying:
            items = self._survey
        elif dated and name == "networks":
            items = []
        elif dated:
            [since] = query["changed_since"]
            changed = list(self._changed.values())
            items = sorted(item for at, item in changed if at >= since)
        else:
            is_brief = name == "ports" and "status" not in query["fields"]
            by_network = self._brief if is_brief else self._items[name]
            items = sorted(x for key in chosen for x in by_network[key])
        [marker], [limit] = query.get("marker", [""]), query["limit"]
        first = bisect.bisect_right(items, marker, key=lambda item: item[0])
        page = items[first : first + int(limit)]
        new_poll = surveying and not (marker or counted)
        self._count(new_poll, len(page) * (name == "ports"))
        links = []
        if len(page) == int(limit):
            rest = parse.urlencode(query | {"marker": page[-1][0]}, True)
            links = [{"rel": "next", "href": f"{URL}{path}?{rest}"}]
        listed = ", ".join(text for _, text in page)
        return f'{{"{name}": [{listed}], "{name}_links": {json.dumps(links)}}}'

    def _count(self, new_poll: bool, ports: int) -> None:
        with self._lock:
            if new_poll or not self._polls:
                self._polls.append(Poll(time.monotonic()))
            poll = self._polls[-1]
            self._polls[-1] = Poll(
                poll.began, poll.requests + 1, poll.ports + ports
            )


class _Refusal(Exception):
    """Its arguments are the status, and Neutron's error."""


class _Server(server.ThreadingHTTPServer):
    neutron: Neutron


class _Handler(server.BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = parse.urlsplit(self.path)
        query = parse.parse_qs(url.query)
        try:
            if (self.command, url.path) == ("POST", "/v2.0/ports"):
                self.server.neutron.create_port(json.loads(sent))
            status, text = 200, self.server.neutron.answer(url.path, query)
        except _Refusal as refusal:
            status, error = refusal.args
            text = json.dumps({"NeutronError": error})
        body = text.encode()
        self.send_response(status)
        self.send_header("X-Subject-Token", "token")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = respond

    def log_message(self, *arguments: object) -> None:
        pass


def _item(**fields: Any) -> Item:
    return fields["id"], json.dumps(fields)


def _network(network: Tenancy) -> Item:
    return _item(
        id=network.id,
        name="private",
        project_id=network.project_id,
        tags=[],
        shared=False,
        mtu=1442,
        **{"router:external": False},
    )


def _subnet(network: Tenancy) -> Item:
    return _item(
        id=network.id,
        network_id=network.id,
        cidr=CIDR,
        gateway_ip="10.0.0.1",
        enable_dhcp=True,
    )


def _metadata_port(network: Tenancy) -> Guest:
    device_id = f"ovnmeta-{network.id}"
    return Guest(network.id, device_id, "", "10.0.0.2", METADATA_MAC)


def _port(network: Tenancy, revision: _Revision) -> Item:
    guest = revision.guest
    details = {
        "port_filter": True,
        "connectivity": "l2",
        "bound_drivers": {"0": "ovn"},
        "bridge_name": "br-int",
        "datapath_type": "system",
    }
    return _item(
        id=guest.port_id,
        network_id=network.id,
        project_id=network.project_id,
        revision_number=revision.number,
        updated_at=revision.updated_at,
        status="ACTIVE" if guest.host else "DOWN",
        mac_address=guest.mac,
        fixed_ips=[{"subnet_id": network.id, "ip_address": guest.address}],
        allowed_address_pairs=[],
        port_security_enabled=bool(guest.host),
        device_id=guest.server_id,
        device_owner="compute:nova" if guest.host else "network:distributed",
        **{
            "binding:host_id": guest.host,
            "binding:vif_type": "ovs" if guest.host else "unbound",
            "binding:vif_details": details if guest.host else {},
            "binding:vnic_type": "normal",
        },
    )
