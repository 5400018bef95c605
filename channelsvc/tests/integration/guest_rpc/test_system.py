"""The network, socket and pipe links, through the API and the CLI."""

import json
import os
import pathlib
import signal
import subprocess
import sys
import uuid

import oslo_messaging

from channelsvc.agent.guest_rpc import bridge_process
from channelsvc.agent.spawn import processes
from channelsvc.conf import bridge as options
from channelsvc.model.intent import rpc
from channelsvc.sandbox import seal
from channelsvc.tests.integration.guest_rpc import agent, harness, system


class WholeSystem(system.SystemTestCase):
    def openstack(self, user, *arguments):
        done = self.service.openstack(user, "channel", *arguments)
        self.assertEqual(0, done.returncode, done.stderr)
        return done.stdout

    def run_agent(self, guest, url):
        seal.require()
        with guest.entered():
            process = subprocess.Popen(
                [sys.executable, "-P", agent.__file__, url]
            )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)

    def test_each_instance_on_a_bound_network_is_served_as_itself(self):
        upward = f"{self.topic}-up"
        service = self.start_service(upward)
        channel = self.rpc_channel([5671], guest_casts={upward: ["note"]})
        bindings = [self.bind(channel, each) for each in self.networks]
        url = "channel://169.254.169.254:5671/"
        self.assertIn(url, bindings[0]["endpoints"])
        # The two have the same address.
        guests = {self.alice: self.blue, self.bob: self.red}
        for guest in guests:
            self.caller(server=guest.instance_id).cast(
                {}, "note", value=guest.name
            )
            self.run_agent(guest, url)
        for guest, network in guests.items():
            client = self.caller(server=guest.instance_id)
            self.assertEqual([guest.name], client.call({}, "notes"))
            raw = harness.RawGuest(self.connect(guest, 5671)).greet(False)
            message = {"method": "note", "args": {}}
            raw.send("cast", id="1", topic=upward, context={}, message=message)
            raw.expect("sent")
            self.assertEqual(
                {
                    "channel_id": channel["id"],
                    "channel_network_id": network.id,
                    "channel_project_id": network.project_id,
                    "channel_port_id": guest.port_id,
                    "channel_instance_id": guest.instance_id,
                    "client_timeout": None,
                },
                harness.until(lambda: service.contexts, "the cast").pop(),
            )

        stranger = self.blue.add_guest("10.0.0.11")
        self.assertRaises(
            ConnectionError,
            lambda: harness.RawGuest(self.connect(stranger, 5671)).greet(),
        )
        self.unbind(bindings[1])
        self.assertRaises(ConnectionError, raw.expect, "deliver")
        client = self.caller(server=self.alice.instance_id)
        self.assertEqual(1, client.call({}, "echo", value=1))

    def test_a_rule_serves_aliased_servers_that_share_a_network(self):
        guests = {"one": self.alice}

        def publish():
            network = self.blue.inventory() | {"project_id": "admin"}
            network["ports"] = [
                guest.inventory() | {"instance_metadata": {"id": alias}}
                for alias, guest in guests.items()
            ]
            self.service.write_inventory([network])

        def binding_of(alias):
            listed = self.api("GET", "/bindings")["bindings"]
            return next((x for x in listed if x["alias"] == alias), None)

        def operating(binding):
            path = f"/bindings/{binding['id']}"
            answer = self.service.request("GET", path, version="1.1")
            seen = answer.json()["binding"]
            return seen["operating_status"], seen["operating_status_detail"]

        channel = self.rpc_channel([5671], topic=self.topic + ".{alias}")
        rule = {
            "channel_id": channel["id"],
            "project_ids": ["admin"],
            "servers": True,
            "link": "network",
            "alias_key": "id",
        }
        self.service.request(
            "POST", "/rules", {"rule": rule}, version="1.1"
        ).raise_for_status()
        publish()
        first = harness.until(lambda: binding_of("one"), "the first binding")
        guests["two"] = self.blue.add_guest("10.0.0.12")
        publish()
        second = harness.until(lambda: binding_of("two"), "the second")
        self.await_status(first)
        self.await_status(second)

        self.run_agent(guests["one"], "channel://169.254.169.254:5671/")
        caller = self.caller(topic=f"{self.topic}.one")
        self.assertEqual(1, caller.call({}, "echo", value=1))
        harness.until(lambda: operating(first)[0] == "ONLINE", "the first")
        self.assertIn("no guest has connected", operating(second)[1])
        hops = self.api("GET", f"/bindings/{second['id']}/diagnosis")
        self.assertIn("but no guest has connected", json.dumps(hops))

        # It runs no RPC server yet, and counts as connected all the same.
        raw = harness.RawGuest(self.connect(guests["two"], 5671)).greet(False)
        harness.until(lambda: operating(second)[0] == "ONLINE", "the second")
        raw.send("listen", active=True)
        del guests["one"]
        publish()
        harness.until(lambda: not binding_of("one"), "the first to go")
        harness.until(
            lambda: len(self.bridge_state().guests) == 1, "the host to know"
        )
        self.await_status(second)
        # The connection that it made while both were bound still serves.
        self.caller(topic=f"{self.topic}.two").cast({}, "note", value=2)
        self.assertEqual({"value": 2}, raw.take()["message"]["args"])

    def test_guest_context_keys_alone_decide_what_comes_back(self):
        upward = f"{self.topic}-up"
        service = self.start_service(upward)
        channel = self.rpc_channel(
            [5671],
            guest_casts={upward: ["note"]},
            context_keys=["is_admin", "request_id"],
        )
        binding = self.bind(channel, self.blue)
        context = {"is_admin": True, "request_id": "r", "user": "u"}
        for keys, expected in (
            (None, {"is_admin", "request_id"}),
            (["request_id", "user"], {"request_id", "user"}),
            ([], set()),
        ):
            patch = {"channel": {"rpc": {"guest_context_keys": keys}}}
            self.service.request(
                "PATCH", f"/channels/{channel['id']}", patch, version="1.1"
            ).raise_for_status()
            self.await_status(binding)
            raw = harness.RawGuest(self.connect(self.alice, 5671)).greet()
            self.caller(server=self.alice.instance_id).cast(context, "note")
            self.assertEqual(
                {"is_admin": True, "request_id": "r"}, raw.take()["context"]
            )
            message = {"method": "note", "args": {}}
            raw.send(
                "cast",
                id=uuid.uuid4().hex,
                topic=upward,
                context=context,
                message=message,
            )
            raw.expect("sent")
            heard = harness.until(lambda: service.contexts, "the cast").pop()
            self.assertEqual(expected, heard.keys() & context.keys())
            raw.socket.close()

    def test_servers_are_bound_by_the_cli_with_an_alias(self):
        made = self.openstack(
            "admin",
            *("create", "agent", "--protocol", "rpc", "--rpc-bus", "main"),
            *("--rpc-exchange", self.exchange, "--rpc-call", "echo"),
            *("--rpc-topic", self.topic + ".{alias}", "--public"),
            *("-f", "json"),
        )
        channel = json.loads(made)
        paths, endpoints = {}, {}
        for link in ("unix", "pipe"):
            server_id = str(uuid.uuid4())
            folder = self.service.state_path / "guests" / server_id
            folder.mkdir(parents=True)
            self.openstack(
                "admin",
                *("bind", "agent", "--server", server_id, "--link", link),
                *("--alias", link, "--wait"),
            )
            path = paths[link] = folder / rpc.link_name(channel["id"], link)
            harness.until(path.exists, "the link")
            client = self.caller(topic=f"{self.topic}.{link}")
            client.cast({}, "note", value=link)
            endpoints[link] = self.start_agent(f"channel://{path}").endpoint
        for link, endpoint in endpoints.items():
            self.await_notes(endpoint, [link])

        paths["pipe"].unlink()
        harness.until(paths["pipe"].exists, "a new pipe")
        client.cast({}, "note", value="again")
        self.await_notes(endpoints["pipe"], ["pipe", "again"])
        self.openstack("admin", "unbind", "agent", "--server", server_id)
        harness.until(lambda: not paths["pipe"].exists(), "the pipe to go")

        client = self.caller(topic=f"{self.topic}.unix")
        self.assertEqual(1, client.call({}, "echo", value=1))
        self.edit(channel, rpc={"calls": []})
        [binding] = self.api("GET", "/bindings")["bindings"]
        self.await_status(binding)
        self.assertRaises(oslo_messaging.RemoteError, client.call, {}, "echo")
        self.edit(channel, rpc={"exchange": "nova"})
        detail = self.await_status(binding, "ERROR")["status_detail"]
        self.assertIn("does not allow the channel's exchange", detail)

    def test_casts_wait_for_a_server_that_is_on_no_host_yet(self):
        channel, server_id = self.rpc_channel(), str(uuid.uuid4())
        binding = self.bind_server(channel, server_id, "IDLE", link="unix")
        harness.until(
            lambda: any(x.queued for x in self.bridge_state().guests.values()),
            "its queue",
        )
        self.caller(server=server_id).cast({}, "note", value="early")
        self.assertEqual("IDLE", self.reread(binding)["status"])
        folder = self.service.state_path / "guests" / server_id
        folder.mkdir()
        self.await_status(binding)
        path = folder / rpc.link_name(channel["id"], "unix")
        booted = self.start_agent(f"channel://{path}")
        self.await_notes(booted.endpoint, ["early"])
        self.api("GET", f"/bindings/{binding['id']}/diagnosis")

    def test_who_may_bind_a_server_and_name_it(self):
        channel = self.rpc_channel()
        mine = {
            "channel_id": channel["id"],
            "server_id": self.alice.instance_id,
        }
        for user, extra, status in [
            ("bob", {}, 404),
            ("alice", {"alias": "db1"}, 403),
            ("admin", {"alias": "db.#"}, 400),
            ("alice", {}, 201),
            ("alice", {}, 409),
        ]:
            body = {"binding": mine | extra}
            self.api("POST", "/bindings", body, user, status)


class Spawned(harness.BusTestCase):
    def test_the_agent_keeps_an_unprivileged_bridge_running(self):
        conf = self.make_conf(agent={"spawn": True})
        conf.register_opts(options.BUS_OPTS, "bus:main")
        conf.set_override("transport_url", self.url, "bus:main")
        conf.set_override("exchanges", [self.exchange], "bus:main")
        process = processes.Process(conf.state_path, "bridge")
        self.addCleanup(process.stop)
        supervisor = bridge_process.supervisor(conf)
        self.addCleanup(supervisor.stop)
        supervisor.start()
        bridge = harness.Bridge(conf.state_path, self.url, self.exchange)

        def connected():
            state = bridge.state()
            return state.buses["main"].connected and state.pid

        first = harness.until(connected, "a bridge")
        os.kill(first, signal.SIGKILL)
        harness.until(lambda: connected() not in (first, False), "another")
        supervisor.stop()
        status = pathlib.Path(f"/proc/{connected()}/status").read_text()
        self.assertIn("Uid:\t65534\t65534", status)
        self.assertIn("CapEff:\t0000000000000000", status)

        guest = harness.make_guest(self.exchange, self.topic)
        bridge.serve(guest)
        self.start_agent(bridge.url(guest))
        client = self.caller(server=guest.instance_id)
        self.assertEqual(1, client.call({}, "echo", value=1))

        def written():
            folder = pathlib.Path(conf.state_path, "bridge/usage")
            return any(
                tally["bytes_from_guests"] and tally["bytes_to_guests"]
                for path in folder.glob("*.json")
                for tally in json.loads(path.read_text())["body"]["tallies"]
            )

        harness.until(written, "its usage on the disk")
