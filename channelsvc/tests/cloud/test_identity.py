"""What a tenant can forge in Neutron never yields another's identity."""

import io
import socket
import types

from keystoneauth1 import exceptions
import pymysql

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import backends, waiting
from channelsvc.tests import servers
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.openstack import infrastructure
from channelsvc.tests.cloud.lab.workloads import guests, tenants


class IdentityTest(base.CloudTestCase):
    def serve(self, network):
        self.bind(self.web_channel(require="network"), network)
        self.bind(self.datagram_channel(require="network"), network)

    def spoofed(self, network, forger, victim):
        """Return who a datagram from a neighbour's address is said to be."""
        backend = socket.socket(type=socket.SOCK_DGRAM)
        self.addCleanup(backend.close)
        backend.bind((layout.BACKEND_ADDRESS, 0))
        backend.settimeout(0.5)
        sink = types.SimpleNamespace(port=backend.getsockname()[1])
        self.bind(self.channel("udp", 514, sink, proxy_protocol=True), network)
        forger.ip(f"address add {victim.address}/32 dev eth0")
        with forger.entered():
            sender = socket.socket(type=socket.SOCK_DGRAM)
        self.addCleanup(sender.close)
        sender.bind((victim.address, 0))

        def delivered():
            sender.sendto(b"forged", (LINK_LOCAL_IPV4, 514))
            return backend.recv(2000)

        datagram = waiting.until(delivered, "Neutron to let it through", 60)
        seen = backends.read_proxy_header(io.BytesIO(datagram))
        self.assertEqual(victim.address, seen["ip"])
        return {key: seen[key] for key in base.IDENTITY if key in seen}

    def test_a_forged_device_names_no_server(self):
        shared = tenants.Network(self.admin, shared=True)
        victim = self.boot(shared, user=self.bob)
        forger = self.boot(shared, user=self.alice)
        self.serve(shared)
        own = base.whole_identity(shared, forger, self.alice)
        self.assertEqual(own, self.identity(forger))

        self.alice.network.update(
            "port", forger.port_id, device_id=victim.instance_id
        )
        del own["instance_id"]
        for protocol in ("http", "udp"):
            self.await_identity(own, forger, protocol)
            self.assertEqual(
                base.whole_identity(shared, victim, self.bob),
                self.identity(victim, protocol),
            )

    def test_a_new_server_is_named_while_a_nova_cell_hangs(self):
        network = tenants.Network(self.alice)
        self.bind(self.web_channel(require="instance"), network, status=None)
        # Nova is slow to boot a server beside a hung cell. So it boots first,
        # where no conductor can learn of it.
        conductors = self.stop("channelsvc-conductor")
        guest = self.boot(network)
        database = pymysql.connect(
            host=infrastructure.DATABASE.host,
            user=servers.USER,
            password=servers.PASSWORD,
        )
        self.addCleanup(database.close)
        database.query("lock tables nova_cell0.instances write")
        self.assertRaises(
            exceptions.ConnectTimeout,
            self.admin.compute.client.get,
            f"/servers/detail?all_tenants=1&uuid={guest.instance_id}",
            timeout=3,
        )

        self.start(conductors)
        waiting.until(lambda: self.get(guest)[0] == 200, "an answer", 60)
        self.assertEqual(
            base.whole_identity(network, guest), self.identity(guest)
        )

    def test_an_owner_who_poses_as_neutron_gets_no_other_project(self):
        network = tenants.Network(self.alice)
        network.share_with(self.bob)
        victim = self.boot(network, user=self.bob)
        forger = self.plug(network)
        self.serve(network)
        anonymous = {"network_id": network.id}
        # Alice could pose as Bob here, so not even Bob is named.
        self.assertEqual(anonymous, self.identity(victim))
        self.assertEqual(
            base.whole_identity(network, forger), self.identity(forger)
        )

        self.alice.network.update(
            "port", forger.port_id, device_owner="network:dhcp"
        )
        self.await_identity(anonymous, forger)

    def test_a_port_that_can_use_a_neighbours_address_unnames_it(self):
        network = tenants.Network(self.alice)
        victim, forger = self.boot(network), self.plug(network)
        self.serve(network)
        whole = base.whole_identity(network, victim)
        agreed = {key: whole[key] for key in ("network_id", "project_id")}
        self.assertEqual(whole, self.identity(victim))

        def change(**fields):
            self.alice.network.update("port", forger.port_id, **fields)

        change(allowed_address_pairs=[{"ip_address": "10.0.0.0/24"}])
        self.await_identity(agreed, victim)
        change(allowed_address_pairs=[])
        self.await_identity(whole, victim)
        change(port_security_enabled=False, security_groups=[])
        self.await_identity(agreed, victim)
        self.assertEqual(agreed, self.spoofed(network, forger, victim))

    def test_a_reused_address_never_carries_its_last_holder(self):
        shared = tenants.Network(self.admin, shared=True)
        first = self.boot(shared, "10.0.0.10", self.alice)
        for channel in self.channels():
            self.bind(channel, shared)
        self.assertEqual(
            base.whole_identity(shared, first, self.alice),
            self.identity(first),
        )

        # With no conductor, the host cannot hear that the address has moved.
        conductors = self.stop("channelsvc-conductor")
        first.unplug()
        self.admin.network.delete(f"/ports/{first.port_id}")
        second = self.boot(shared, "10.0.0.10", self.bob)
        status, body = waiting.until(
            lambda: self.get(second, timeout=5), "an answer", 60
        )
        self.assertEqual(503, status, body)
        self.assertRaises(ConnectionError, self.identity, second, "tcp")

        self.start(conductors)
        wanted = base.whole_identity(shared, second, self.bob)

        def named():
            status, body = self.get(second)
            self.assertNotIn(self.alice.project_id.encode(), body)
            return status == 200 and second.instance_id.encode() in body

        waiting.until(named, "the new holder to be named", 120)
        for protocol in ("http", "tcp", "udp"):
            self.assertEqual(wanted, self.identity(second, protocol))

    def test_a_servers_binding_goes_with_the_server_and_no_sooner(self):
        network = tenants.Network(self.alice)
        channel = self.admin.channel.create(
            "channel",
            name="agent",
            protocol="rpc",
            rpc={"bus": "main", "exchange": "dbaas", "topic": "guestagent"},
        )
        kept, deleted = (
            guests.boot_server(self.alice, name, network.create_port())
            for name in ("kept", "deleted")
        )
        for server in kept, deleted:
            self.admin.channel.create(
                "binding", channel_id=channel["id"], server_id=server
            )

        def bound():
            bindings = self.admin.channel.get(
                f"/bindings?channel_id={channel['id']}"
            )
            return [binding["server_id"] for binding in bindings]

        [port] = self.alice.network.get(f"/ports?device_id={kept}")
        self.admin.network.delete(f"/ports/{port['id']}")
        self.alice.compute.delete(f"/servers/{deleted}")
        waiting.until(lambda: deleted not in bound(), "its binding to go", 120)
        self.assertEqual([kept], bound())
