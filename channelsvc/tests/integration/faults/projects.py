"""A project's guest: its steady traffic, and the rights that it can lose."""

from concurrent import futures
import contextlib
import http.client
import json
import secrets
import socket
import threading
import time

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import remote_backends
from channelsvc.tests.integration.faults.deadline import Deadline
from channelsvc.tests.integration.guest_rpc import harness

STEADY_PORTS = {"http": 8082, "tcp": 1688, "udp": 8125, "rpc": 5671}
#: The protocols that have backends.
FORWARDED = "http", "tcp", "udp"
#: Those whose backend can be a Neutron port.
TUNNELLED = "http", "tcp"
#: Where guests cast to.
TOPIC = "faults-up"
WAIT = 120
#: Seconds without an answer, after which a right seems to be lost.
_SILENCE = 1


class Project:
    """A guest that is bound to a channel of each protocol, and another VM."""

    def __init__(self, name, network, call):
        self.name, self.network, self.call = name, network, call
        self.guest, self.other = network.guests
        self.bindings = {}
        #: Those in the other VM, by protocol.
        self.servers = {}

    def start_servers(self):
        with self.other.entered():
            for protocol in TUNNELLED:
                make = getattr(backends, f"{protocol}_backend")
                self.servers[protocol] = make(self.name, self.other.address)

    def stop_servers(self):
        for server in self.servers.values():
            server.stop()

    def bind(self, channel):
        wanted = {"channel_id": channel["id"], "network_id": self.network.id}
        return self.call("POST", "/bindings", "1.1", binding=wanted)["binding"]

    def is_active(self, binding):
        found = self.call("GET", f"/bindings/{binding['id']}", "1.1")
        return found["binding"]["status"] == "ACTIVE"

    @contextlib.contextmanager
    def dial(self, protocol, port, timeout):
        """Yield a function that tells whether one more exchange is served.

        Whatever goes wrong, the guest must never be taken for another.
        """
        if protocol == "http":
            yield lambda: self._request(port, timeout)
            return
        kind = socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM
        with self.guest.connect(port, kind=kind, timeout=timeout) as opened:
            if protocol == "rpc":
                guest = harness.RawGuest(opened)
                opened.settimeout(timeout)
                guest.send("hello", version=1, nonce=secrets.token_hex())
                yield lambda: self._cast(guest)
                return

            def exchange():
                line = secrets.token_hex().encode()
                opened.sendall(line + b"\n")
                # A late answer to an earlier line proves nothing.
                while answers := opened.recv(2**16):
                    for answer in answers.splitlines():
                        port_id = json.loads(answer)["port_id"]
                        assert port_id == self.guest.port_id
                    if line in answers:
                        return True
                return False

            yield exchange

    def _cast(self, guest):
        """Cast the guest's port id, for comparing with the context."""
        key = secrets.token_hex(8)
        message = {"method": "note", "args": {"value": self.guest.port_id}}
        guest.send("cast", id=key, topic=TOPIC, context={}, message=message)
        while (frame := guest.expect("sent", "busy", "refused"))["id"] != key:
            pass
        return frame["type"] == "sent"

    def _request(self, port, timeout):
        with contextlib.closing(self.guest.http(port, timeout=timeout)) as web:
            try:
                web.request("GET", "/")
                response = web.getresponse()
                body = response.read()
            except http.client.HTTPException:
                return False
        if response.status == 200:
            assert json.loads(body)["x-channel-port-id"] == self.guest.port_id
        return response.status == 200

    def is_served(self, protocol, port, timeout=2):
        """Tell whether a new connection works."""
        with (
            contextlib.suppress(OSError),
            self.dial(protocol, port, timeout) as exchange,
        ):
            return exchange()
        return False

    @contextlib.contextmanager
    def traffic(self, may_fail):
        """Keep every protocol busy. Only those of ``may_fail`` may fail."""
        stopping = threading.Event()

        def unbroken(protocol, port):
            with self.dial(protocol, port, WAIT) as exchange:
                for _ in range(10_000):
                    assert exchange(), f"{self.name} lost {protocol}"
                    if stopping.wait(0.1):
                        return

        def at_risk(protocol, port):
            for _ in range(10_000):
                self.is_served(protocol, port)
                if stopping.wait(0.1):
                    return

        with futures.ThreadPoolExecutor(len(STEADY_PORTS)) as pool:
            loads = [
                pool.submit(at_risk if name in may_fail else unbroken, name, x)
                for name, x in STEADY_PORTS.items()
            ]
            try:
                yield
            finally:
                stopping.set()
        for load in loads:
            load.result()


class Right:
    """A channel that one project may use, until ``revoke`` is called.

    :param revocation: one of ``REVOCATIONS``.
    """

    def __init__(self, project, revocation, settings):
        self.project, self.call = project, project.call
        self._revocation, self._settings = revocation, settings
        self.protocol, [self._port] = settings["protocol"], settings["ports"]
        self._quota = f"/quotas/{project.name}"

    def __str__(self):
        what = f"{self.project.name}'s {self.protocol}"
        return f"{self._revocation.__name__} on {what}"

    def grant(self):
        name = self.project.name
        if self._revocation is Right.narrow_backend_cidrs:
            quota = {"backend_cidrs": [remote_backends.ADDRESS]}
            self.call("PATCH", self._quota, quota=quota)
            owner = {"project_id": name, "delegated": True}
        elif self._revocation is Right.forbid_port_backends:
            quota = {"port_backends": True}
            self.call("PATCH", self._quota, "1.1", quota=quota)
            backend = {
                "port_id": self.project.other.port_id,
                "port": self.project.servers[self.protocol].port,
            }
            owner = {"project_id": name, "delegated": True}
            owner["backends"] = [backend]
        else:
            owner = {"visibility": "shared"}
        wanted = self._settings | owner
        made = self.call("POST", "/channels", "1.1", channel=wanted)
        self._channel = f"/channels/{made['channel']['id']}"
        if "visibility" in owner:
            self.call("PUT", f"{self._channel}/projects/{name}")
        self._binding = self.project.bind(made["channel"])
        #: The binding that must not be ACTIVE while the right is still usable.
        self.witness = self._binding

    @contextlib.contextmanager
    def in_use(self):
        """Hold a connection. At the end, delete the channel."""
        project = self.project
        waiting.until(lambda: project.is_active(self._binding), "ACTIVE", WAIT)
        with project.dial(self.protocol, self._port, _SILENCE) as self._held:
            waiting.until(self._held, "the held connection", WAIT)
            yield
        self.call("DELETE", f"{self._channel}?cascade=true", "1.1")

    def revoke(self):
        self._revocation(self)

    def is_usable(self):
        """Tell whether the held connection, or a new one, is still served."""
        with contextlib.suppress(OSError):
            if self._held():
                return True
        return self.project.is_served(self.protocol, self._port, _SILENCE)

    def is_lost(self):
        """Like ``not is_usable()``, but doubt a busy machine's silence."""
        idle = Deadline()
        for _ in range(5):
            started = time.monotonic()
            if self.is_usable():
                return False
            refused = time.monotonic() - started < _SILENCE
            if refused or idle.used >= _SILENCE:
                break
        return True

    def unbind(self):
        self.call("DELETE", f"/bindings/{self._binding['id']}")
        self._watch_a_sibling()

    def disable(self):
        self.call("PATCH", self._channel, channel={"enabled": False})
        self._watch_a_sibling()

    def withdraw_the_share(self):
        self.call("DELETE", f"{self._channel}/projects/{self.project.name}")
        self._watch_a_sibling()

    def remove_the_port(self):
        self.call("PATCH", self._channel, channel={"ports": [self._port + 99]})

    def narrow_port_ids(self):
        other = self.project.other.port_id
        path = f"/bindings/{self._binding['id']}"
        self.call("PATCH", path, binding={"port_ids": [other]})

    def narrow_backend_cidrs(self):
        self.call("PATCH", self._quota, quota={"backend_cidrs": ["192.0.2.9"]})

    def forbid_port_backends(self):
        self.call("PATCH", self._quota, "1.1", quota={"port_backends": False})

    def narrow_the_allow_list(self):
        allow = [{"methods": ["PUT"], "path_prefix": "/other"}]
        self.call("PATCH", self._channel, channel={"http": {"allow": allow}})

    def narrow_guest_casts(self):
        rpc = {"guest_casts": {TOPIC: ["other"]}}
        self.call("PATCH", self._channel, channel={"rpc": rpc})

    def _watch_a_sibling(self):
        """A closed binding is never ACTIVE, so it cannot show a fault."""
        self.witness = self.project.bindings[self.protocol]

    @property
    def witness_is_own(self):
        return self.witness is self._binding


#: Each way to lose a right, and the protocols that it applies to.
REVOCATIONS = {
    Right.unbind: tuple(STEADY_PORTS),
    Right.disable: tuple(STEADY_PORTS),
    Right.withdraw_the_share: tuple(STEADY_PORTS),
    Right.remove_the_port: tuple(STEADY_PORTS),
    Right.narrow_port_ids: tuple(STEADY_PORTS),
    Right.narrow_backend_cidrs: FORWARDED,
    Right.forbid_port_backends: TUNNELLED,
    Right.narrow_the_allow_list: ("http",),
    Right.narrow_guest_casts: ("rpc",),
}
