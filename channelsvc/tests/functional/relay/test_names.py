"""A port that is shared by name, across an upgrade of the relay."""

import socket

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.relay.api import messages, socket_options
from channelsvc.tests.client_hello import client_hello
from channelsvc.tests.functional.relay import harness


class NamesTest(harness.RelayTestCase):
    def serve_name(self, network, backend, name):
        """The channel, the binding and the listener all go by the name."""
        channel = messages.Channel(
            name, "tcp", backends=(backend,), hostnames=(name,), tls=True
        )
        binding = messages.Binding(name, name, network.id)
        callers = harness.callers(network)
        self.client.apply(
            messages.RelayUpdate((channel,), (callers,), (binding,))
        )
        with network.site.entered(), socket.socket() as sock:
            socket_options.prepare(sock)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            sock.bind((LINK_LOCAL_IPV4, harness.PORT))
            sock.listen()
            listener = messages.Listener(name, name, group="group")
            self.assertEqual({}, self.client.listen([(listener, sock)]))

    def test_an_upgrade_keeps_named_and_unnamed_connections(self):
        network, backend = self.network(), self.echo_backend()
        (guest,) = network.guests
        self.start()
        for name in "a.test", "b.test":
            self.serve_name(network, backend, name)
        hello = client_hello("b.test")
        unnamed = [self.dial(guest) for _ in range(8)]
        for each in unnamed:
            each.sendall(hello[:50])
        named = [self.dial(guest) for _ in range(8)]
        for each in named:
            self.assertTrue(harness.echoes(each, client_hello("a.test")))

        self.start()

        self.assertTrue(all(map(harness.echoes, named)))
        for each in unnamed:
            each.sendall(hello[50:])
            with each.makefile("rb") as stream:
                self.assertEqual(hello, stream.read(len(hello)))
        usage = self.client.counters().bindings
        self.assertEqual(
            {"a.test": 8, "b.test": 8},
            {name: usage[name].open_connections for name in usage},
        )
