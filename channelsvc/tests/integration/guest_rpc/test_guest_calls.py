"""Calls from guests to stock servers on real RabbitMQ."""

from concurrent import futures
import dataclasses
import uuid

import oslo_messaging

from channelsvc.tests import diagnosis
from channelsvc.tests.integration.guest_rpc import agent, harness, system

Failure = oslo_messaging.MessageDeliveryFailure


def call(raw, key, topic, method, timeout=None, **args):
    message = {"method": method, "args": args, "_reply_q": "stolen"}
    raw.send(
        "call",
        id=key,
        topic=topic,
        message=message,
        context={},
        timeout=timeout,
    )


class Case(harness.BridgeTestCase):
    def setUp(self):
        super().setUp()
        self.up = f"{self.topic}-up"
        self.pool = futures.ThreadPoolExecutor()
        self.addCleanup(self.pool.shutdown, wait=False)

    def add_caller(self, *methods, **policy):
        guest = self.add_guest(guest_calls={self.up: methods}, **policy)
        return guest, self.boot(guest).client(self.up, timeout=harness.TIMEOUT)

    def assert_fails(self, kind, text, client, method, /, **arguments):
        error = self.assertRaises(kind, client.call, {}, method, **arguments)
        self.assertIn(text, str(error))
        return error


class Answers(Case):
    def test_a_call_is_stamped_and_gets_its_result_or_exception(self):
        service = self.start_service(self.up)
        guest, client = self.add_caller("show_context", "fail")
        forged = {"is_admin": True, "channel_instance_id": "another"}
        self.assertEqual(
            {
                "channel_id": guest.channel_id,
                "channel_instance_id": guest.instance_id,
                "client_timeout": None,
            },
            client.call(forged, "show_context"),
        )
        error = self.assert_fails(KeyError, "no such volume", client, "fail")
        self.assertNotIn("Traceback", repr(error.args))
        self.assert_fails(Failure, "'note' is not listed", client, "note")
        self.assertRaises(Failure, client.cast, {}, "fail")
        self.assertEqual([], service.noted)
        self.assertEqual(
            {"guest_call": 2, "guest_answer": 2}, self.messages(guest)
        )

    def test_guests_that_use_one_id_each_get_their_own_answer(self):
        service = self.start_service(self.up, workers=4)
        (first, client), (second, _) = (self.add_caller("*") for _ in range(2))
        client.call({}, "echo")
        slow, quick = (self.dial(x).greet(False) for x in (first, second))
        call(slow, "1", self.up, "linger")
        harness.until(service.entered.is_set, "the first call")
        call(quick, "1", self.up, "echo", value="mine")
        self.assertEqual("mine", quick.expect("answer")["result"])
        call(slow, "1", self.up, "echo")
        self.assertEqual("refused", slow.expect("answer", "refused")["type"])
        service.proceed.set()
        self.assertEqual("done", slow.expect("answer")["result"])
        call(quick, "2", self.up, "echo")
        self.assertEqual("2", quick.expect("answer")["id"])

    def test_a_pinned_argument_is_overwritten_or_the_message_refused(self):
        service = self.start_service(self.up)
        _, client = self.add_caller(
            "echo",
            guest_casts={self.up: ("note",)},
            pinned_arguments={"echo:value.a.host": "me", "note:value": "me"},
        )
        self.assertEqual(
            {"a": {"host": "me", "load": 1}},
            client.call({}, "echo", value={"a": {"host": ["x"], "load": 1}}),
        )
        for value in None, {}, {"a": {}}, {"a": ["host"]}, {"a": "host"}:
            self.assert_fails(
                Failure, "lacks 'value.a.host'", client, "echo", value=value
            )
        client.cast({}, "note", value="another")
        self.await_notes(service, ["me"])

    def test_an_answer_is_withheld_once_its_method_is_taken_away(self):
        service = self.start_service(self.up)
        guest, client = self.add_caller("linger")
        answer = self.pool.submit(client.call, {}, "linger")
        harness.until(service.entered.is_set, "the call")
        policy = dataclasses.replace(guest.policy, guest_calls=None)
        self.bridge.serve(dataclasses.replace(guest, policy=policy))
        service.proceed.set()
        error = self.assertRaises(Failure, answer.result, harness.TIMEOUT)
        self.assertIn("the method ran, but", str(error))

    def test_heartbeats_keep_a_long_call_alive(self):
        self.start_service(self.up)
        _, client = self.add_caller("linger")
        watched = client.prepare(call_monitor_timeout=4)
        self.assertEqual("done", watched.call({}, "linger", seconds=5))

    def test_a_call_fails_with_its_bridge_and_is_not_sent_again(self):
        service = self.start_service(self.up)
        guest, client = self.add_caller("*")
        answer = self.pool.submit(client.call, {}, "linger")
        harness.until(service.entered.is_set, "the call")
        self.bridge.process.kill()
        error = self.assertRaises(Failure, answer.result, harness.TIMEOUT)
        self.assertIn("may or may not have run", str(error))
        waiting = self.pool.submit(client.call, {}, "echo", value=1)
        self.bridge.start()
        service.proceed.set()
        self.assertEqual(1, waiting.result(harness.TIMEOUT))
        self.assertEqual(1, self.messages(guest)["guest_call"])


class Bounds(Case):
    QUERY = harness.QUORUM
    OPTIONS = (
        "calls_per_guest = 2\nmax_answer_bytes = 65536\n"
        "max_message_bytes = 65536"
    )

    def test_open_calls_are_counted_over_sessions_and_for_each_guest(self):
        service = self.start_service(self.up, workers=8)
        (guest, client), (_, other) = (self.add_caller("*") for _ in range(2))
        client.call({}, "echo")
        raw = self.dial(guest).greet(False)
        for key in "12":
            call(raw, key, self.up, "linger")
        call(raw.greet(False), "3", self.up, "echo")
        self.assertIn("2 calls", raw.expect("busy", "answer").get("reason"))
        self.assertEqual(1, other.call({}, "echo", value=1))

        held = self.pool.submit(client.call, {}, "echo", value=2)
        harness.until(
            lambda: self.faults(guest)["too_many_calls"] > 1, "the next call"
        )
        service.proceed.set()
        self.assertEqual(2, held.result(harness.TIMEOUT))
        call(raw, "4", self.up, "echo")
        self.assertEqual("4", raw.expect("answer")["id"])

    def test_sizes_are_bounded_each_way(self):
        self.start_service(self.up)
        _, client = self.add_caller("*")
        text = "x" * 70_000
        self.assert_fails(Failure, "at most 65536", client, "echo", value=text)
        self.assert_fails(
            Failure,
            "ran, but its answer",
            client,
            "repeat",
            text="x",
            times=70_000,
        )
        self.assertEqual("xx", client.call({}, "repeat", text="x", times=2))

    def test_a_time_out_must_be_a_positive_number(self):
        guest, _ = self.add_caller("*")
        raw = self.dial(guest).greet(False)
        for timeout in 0, -1, "1", True, float("nan"):
            call(raw, "1", self.up, "echo", timeout)
            self.assertIn("positive", raw.expect("refused")["reason"])


class Time(Case):
    OPTIONS = "calls_per_guest = 1\nmax_call_seconds = 2"

    def test_an_unanswered_call_ends_and_leaves_its_queue(self):
        target = oslo_messaging.Target(self.exchange, self.up, server="one")
        stopped = agent.Agent(self.url, target)
        self.caller(topic=self.up).call({}, "echo")
        stopped.stop()
        guest, client = self.add_caller("*")
        self.assert_fails(
            oslo_messaging.MessagingTimeout, "in 2 s", client, "note", value=1
        )
        self.assertEqual(1, self.faults(guest)["unanswered"])
        self.start_service(self.up)
        self.assertEqual([], self.caller(topic=self.up).call({}, "notes"))
        self.assertEqual([], client.call({}, "notes"))


class WholeSystem(diagnosis.Diagnosing, system.SystemTestCase):
    def test_the_cli_allows_a_call_and_a_diagnosis_names_refusals(self):
        up, server_id = f"{self.topic}-up", str(uuid.uuid4())
        self.start_service(up)
        channel = self.rpc_channel()
        directory = self.service.state_path / "guests" / server_id
        directory.mkdir(parents=True)
        binding = self.bind_server(channel, server_id, link="unix", alias="a")
        booted = self.start_agent(
            f"channel://{directory}/{channel['id']}.sock"
        )

        def change(*options):
            done = self.service.openstack(
                "admin", "channel", "set", channel["id"], *options
            )
            self.assertEqual(0, done.returncode, done.stderr)
            self.await_hop(binding, "listener", "passed")
            self.await_hop(binding, "limits", "passed")

        change(
            f"--rpc-guest-call={up}=echo", "--rpc-pin=echo:value=vm-{alias}"
        )
        client = booted.client(up, timeout=harness.TIMEOUT)
        self.assertEqual("vm-a", client.call({}, "echo", value="vm-b"))
        self.assertRaises(Failure, client.call, {}, "notes")
        self.await_fault(binding, "limits", "does not list")
        change(f"--rpc-guest-call={up}=echo,notes")
        self.assertEqual([], client.call({}, "notes"))
