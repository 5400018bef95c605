"""What the catalogue lists for whom, and the requests that it refuses."""

import dataclasses
import json
import socket
from unittest import mock

from channelsvc.relay.api import catalogue, messages
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.catalogue import responder
from channelsvc.relay.worker.tcp import listener
from channelsvc.tests.unit.relay import rig
from channelsvc.tests.unit.relay.rig import ALICE, BOB

LISTING = messages.Listing("web", "A site", "http", ("a.example",), "http")


class CatalogueTest(rig.RigTestCase):
    def setUp(self):
        super().setUp()
        self.rig.configure(listing=LISTING)
        binding = catalogue.binding("network")
        self.rig.shard.apply(
            messages.RelayUpdate((catalogue.CHANNEL,), bindings=(binding,))
        )
        sock = self.rig.server()
        rig.socket_options.prepare(sock)
        self.catalogue = sock.getsockname()[1]
        listener = messages.Listener("catalogue", binding.id)
        self.rig.shard.listen(
            messages.AddListeners((listener,)), [sock.detach()]
        )

    def ask(self, request, source=ALICE):
        guest = self.rig.dial(self.catalogue, source)
        guest.sendall(request)
        guest.shutdown(socket.SHUT_WR)
        answer = b"".join(iter(lambda: self.rig.receive(guest), b""))
        head, _, body = answer.partition(b"\r\n\r\n")
        return int(head.split()[1]), body

    def listed(self, source):
        _, body = self.ask(b"GET /channels HTTP/1.0\r\n\r\n", source)
        return [each["name"] for each in json.loads(body)["channels"]]

    def test_a_guest_sees_only_what_admits_it(self):
        self.assertEqual(["web"], self.listed(BOB))
        for settings in (
            {"require": "instance"},
            {"require": "project", "port_ids": ("alice-port",)},
        ):
            self.rig.configure(**settings)
            self.assertEqual(["web"], self.listed(ALICE))
            self.assertEqual([], self.listed(BOB))
            self.assertEqual(
                (200, b""), self.ask(b"GET /hosts HTTP/1.1\r\n\r\n", BOB)
            )
        closing = messages.RelayUpdate(
            removed_listeners=(*self.rig.listeners,)
        )
        self.rig.shard.apply(closing)
        self.assertEqual([], self.listed(ALICE))

    def test_a_list_that_may_yet_grow_is_not_given(self):
        request = b"GET /hosts HTTP/1.1\r\n\r\n"
        booting = messages.Caller(ALICE, "project", "port", provisional=True)
        self.rig.configure(callers=(booting,), require="instance")
        self.assertEqual(503, self.ask(request)[0])
        self.assertNotEqual([], self.rig.refresh_requests)
        self.rig.configure(callers=rig.CALLERS)
        self.assertEqual(["web"], self.listed(ALICE))

    def test_a_guest_that_borrows_a_holders_address_gets_a_list(self):
        macs = "fa:16:3e:00:00:01", "fa:16:3e:00:00:02"
        shared = messages.Caller(f"{ALICE}/32", macs=macs)
        holder = dataclasses.replace(
            rig.CALLERS[0], macs=macs[:1], holder=True
        )
        self.rig.configure(identity="holder", callers=(shared, holder))
        for mac, names in zip(macs, (["web"], []), strict=True):
            packed = addresses.pack_mac(mac)
            with mock.patch.object(
                listener, "_source_mac", return_value=packed
            ):
                self.assertEqual(200, self.ask(b"GET /hosts HTTP/1.0\n\n")[0])
                self.assertEqual(names, self.listed(ALICE))

    def test_a_stranger_gets_a_list_only_once_it_is_known_to_be_one(self):
        self.rig.configure(require="project")
        for refreshed, status in (False, b"503"), (True, b"200"):
            guest = self.rig.dial(self.catalogue, rig.STRANGER)
            guest.send(b"GET /hosts HTTP/1.1\r\n\r\n")
            self.rig.spin()
            if refreshed:
                self.rig.shard.refresh_done(
                    messages.RefreshRequest("network", self.rig.now)
                )
            else:
                self.rig.wait(self.rig.context.settings.hold_timeout + 1)
            self.assertEqual(status, self.rig.receive(guest).split()[1])

    def test_an_answer_larger_than_the_socket_buffers_is_whole(self):
        name = "n" * 2**23
        self.rig.configure(listing=dataclasses.replace(LISTING, name=name))
        self.assertTrue([name] == self.listed(ALICE))

    def test_nobody_is_billed_for_it(self):
        self.listed(ALICE)
        self.assertEqual((), self.rig.shard.take_usage())

    def test_other_requests(self):
        for request, status in {
            b"GET /hosts?x HTTP/1.1\n\n": 200,
            b"GET / HTTP/1.1\r\n\r\n": 404,
            b"POST /hosts HTTP/1.1\r\n\r\nbody": 405,
            b"\x16\x03\x01\r\n\r\n": 400,
            b"GET /" + b"a" * 20_000: 431,
        }.items():
            self.assertEqual(status, self.ask(request)[0], request[:30])
        self.assertEqual((200, b""), self.ask(b"HEAD /hosts HTTP/1.1\r\n\r\n"))

    def test_a_slow_request_is_cut_off(self):
        guest = self.rig.dial(self.catalogue)
        for _ in range(responder.SECONDS - 1):
            guest.send(b"G")
            self.rig.wait(1)
        self.assert_quiet(guest)
        self.rig.wait(3)
        self.assert_reset(guest)
