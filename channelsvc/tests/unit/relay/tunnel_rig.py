"""The rig, with a tunnel listener and an inbound binding, all on loopback."""

import dataclasses
import os
import socket

from channelsvc.host import ticket
from channelsvc.host.ticket import Result
from channelsvc.relay.api import messages, socket_options
from channelsvc.relay.supervisor.tunnel_listener import TunnelListener
from channelsvc.relay.worker.inbound.site_routes import Route, SiteRoutes
from channelsvc.tests.unit.relay import rig

KEY = bytes(range(32))
SITE, GUEST = "127.0.0.254", "127.0.0.20"
TARGET = messages.Target("port", GUEST, "project", "vm")
CALLER = ticket.Caller("user", "callers-project", "192.0.2.1")


class TunnelRig(rig.Rig):
    """Adds channel "in", bound to "far" as "inbound", and a guest's server."""

    def __init__(self, **settings):
        self.inbound = self.tunnels = None
        self.worker_is_up = True
        super().__init__(**settings)

    def _start(self):
        super()._start()
        if self.inbound is None:
            self.guest = self.server(address=(GUEST, 0))
            self.guest_port = self.guest.getsockname()[1]
            self.inbound = messages.Channel(
                "in", "tcp", (self.guest_port,), direction="inbound"
            )
            self.consent = messages.Binding(
                "inbound", "in", "far", targets=(TARGET,)
            )
            self.dialer = [*map(self.own, socket_options.dial_sockets(SITE))]
            self.listener = self.own(
                socket_options.tunnel_listener("127.0.0.1", 0)
            )
            self.tunnel_port = self.listener.getsockname()[1]
        self.plan()
        self.add_dialer(self.consent.id)
        self.tunnels = TunnelListener(self.loop, self._deliver)
        self.tunnels.configure(KEY, [os.dup(self.listener.fileno())])

    def _stop(self):
        self.tunnels.close()
        for targets in self.shard._targets.values():
            for dialer in targets.dialers:
                dialer._sockets.spare.close()
                dialer._routes.socket.close()
            for session in targets.binding.sessions:
                if session._connector:
                    session._connector.cancel()
        super()._stop()

    def _deliver(self, tunnel, descriptor):
        if self.worker_is_up:
            sock = socket.SocketType(fileno=os.dup(descriptor))
            self.shard.open_tunnel(tunnel, sock)
        return self.worker_is_up

    def plan(self, channel=None, **binding):
        self.inbound = dataclasses.replace(self.inbound, **channel or {})
        self.consent = dataclasses.replace(self.consent, **binding)
        self.shard.apply(
            messages.RelayUpdate(
                (self.inbound,), (messages.Network("far"),), (self.consent,)
            )
        )

    def add_dialer(self, binding_id):
        dialer = messages.Listener(binding_id, binding_id, messages.Dial(SITE))
        self.shard.listen(
            messages.AddListeners((dialer,)),
            [os.dup(each.fileno()) for each in self.dialer],
        )

    def target(self, **changes):
        target = ticket.Target(
            "inbound", "far", "port", GUEST, self.guest_port
        )
        return target._replace(**changes)

    def greeted(self, source="127.0.0.1"):
        sock = self.dial(self.tunnel_port, source)
        return sock, self.receive(sock)

    def ticket(self, greeting, **changes):
        target = self.target(**changes)
        key = ticket.target_key(KEY, target)
        return ticket.build(greeting, key, target, CALLER)

    def tunnel(self, **changes):
        """Send a good ticket, and leave the result unread."""
        sock, greeting = self.greeted()
        sock.send(self.ticket(greeting, **changes))
        self.spin()
        return sock

    def result(self, sock):
        self.until(lambda: rig.readable(sock))
        return ticket.parse_result(sock.recv(ticket.RESULT_BYTES))

    def silence_guest(self):
        """Fill its backlog, so that the kernel drops further SYNs."""
        self.guest.listen(0)
        return self.own(socket.create_connection(self.guest.getsockname()))


class TunnelTestCase(rig.RigTestCase):
    def build(self, **settings):
        # On loopback the guest's address is the site's own, and so refused.
        self.patch(SiteRoutes, "route", lambda *_: Route(1, False))
        self.rig = TunnelRig(**settings)
        self.addCleanup(self.check_no_bug)
        self.addCleanup(self.rig.close)

    def check_no_bug(self):
        self.assertNotIn("Traceback", self.log.output)

    def reach(self, **changes):
        """Return the caller's end and the guest's of a new connection."""
        caller = self.rig.tunnel(**changes)
        self.assertEqual(Result.OK, self.rig.result(caller))
        return caller, self.rig.accept(self.rig.guest)

    def assert_refused(self, expected, sock):
        self.assertEqual(expected, self.rig.result(sock))
        self.assertEqual(f"{expected.text}\n", self.rig.receive(sock).decode())
        self.assertEqual(b"", self.rig.receive(sock))
