import dataclasses
import json

from hypothesis import given, settings
from hypothesis import strategies as st
import oslo_messaging
from oslo_messaging._drivers import common

from channelsvc.bridge import protocol
from channelsvc.bridge.messages import envelope, policy
from channelsvc.tests import base

GUEST = protocol.Guest(
    "b",
    "c",
    "1-2",
    "unix",
    "main",
    "trove",
    "agent",
    protocol.Policy(
        casts=("*",),
        guest_casts={"up": ("beat",), "events.info": ("*",)},
        context_keys=("*", "request_id"),
    ),
    servers=("1-2",),
)
CALLER = envelope.ReturnAddress("reply_1", "m1")
CAST = {
    "type": "cast",
    "id": "1",
    "topic": "up",
    "context": {},
    "message": {"method": "beat", "args": {}},
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.text(max_size=5), inner, max_size=2)
    ),
    max_leaves=4,
)


def opened(body):
    return common.deserialize_msg(json.loads(body))


class Queues(base.TestCase):
    def test_the_queue_of_a_shared_topic_is_given_to_no_guest(self):
        names = ["agent.1-2", "agent_fanout_12"]
        self.assertEqual(names, [x.name for x in policy.queues(GUEST)])
        owner = dataclasses.replace(GUEST, owns_topic=True)
        self.assertIn("agent", [x.name for x in policy.queues(owner)])


class ToGuest(base.TestCase):
    def test_any_key_means_any_but_credentials(self):
        secrets = ("auth_token", "auth_token_info", "service_token")
        secrets += ("aws_creds", "application_credential")
        context = dict.fromkeys(("user", "trace_info", "password", *secrets))
        request = envelope.parse(
            envelope.message({"method": "m"}, context, "1")
        )
        frame = policy.to_guest(GUEST, request)
        self.assertEqual({"user": None}, frame["context"])

    def test_what_is_not_rpc_is_refused(self):
        for body in (b"\xff", "1", "[]", "{}", '{"oslo.message": 1}'):
            self.assertRaises(ValueError, envelope.parse, body)


class FromGuest(base.TestCase):
    def test_a_topic_takes_casts_or_notifications_and_not_both(self):
        message = {"method": "beat", "args": {}, "event_type": "beat"}
        for kind, topic in (("notify", "up"), ("cast", "events.info")):
            frame = CAST | {"type": kind, "topic": topic, "message": message}
            self.assertRaises(
                policy.Refused, policy.from_guest, GUEST, {}, frame
            )

    def test_a_notification_has_the_priority_of_its_topic(self):
        message = {"event_type": "a", "priority": "CRITICAL"}
        frame = CAST | {"type": "notify", "topic": "events.info"}
        outgoing = policy.from_guest(GUEST, {}, frame | {"message": message})
        self.assertEqual("INFO", opened(outgoing.body)["priority"])

    def test_no_guest_can_reuse_the_message_id_of_another(self):
        other = dataclasses.replace(GUEST, instance_id="3-4")
        first, again, its = (
            opened(policy.from_guest(each, {}, CAST).body)["_unique_id"]
            for each in (GUEST, GUEST, other)
        )
        self.assertEqual(first, again)
        self.assertNotEqual(first, its)

    @settings(max_examples=60, deadline=None, database=None)
    @given(
        st.dictionaries(st.sampled_from(["topic", "context", "id"]), JSON),
        st.dictionaries(
            st.sampled_from(["args", "version", "_reply_q", "_context_x"]),
            JSON,
        ),
    )
    def test_any_frame_is_refused_or_has_only_known_keys(self, outer, inner):
        frame = CAST | outer | {"message": CAST["message"] | inner}
        try:
            outgoing = policy.from_guest(GUEST, {}, frame)
        except policy.Refused:
            return
        self.assertEqual(("trove", "up"), (outgoing.exchange, outgoing.key))
        self.assertEqual(
            {
                "method",
                "args",
                "_unique_id",
                "_context_channel_id",
                "_context_channel_instance_id",
            },
            opened(outgoing.body).keys() - {"version"},
        )

    def test_a_failure_is_always_a_remote_error(self):
        frame = {
            "type": "failure",
            "name": "SystemError",
            "module": "builtins",
            "text": "",
            "traceback": [],
        }
        failure = opened(policy.answer(CALLER, frame))["failure"]
        error = common.deserialize_remote_exception(failure, ["builtins"])
        self.assertIs(oslo_messaging.RemoteError, type(error))


class GuestContextKeys(base.TestCase):
    SENT = {"is_admin": True, "request_id": "r", "channel_id": "forged"}

    def guest(self, keys):
        rules = dataclasses.replace(
            GUEST.policy, context_keys=("is_admin",), guest_context_keys=keys
        )
        return dataclasses.replace(GUEST, policy=rules)

    def test_they_alone_decide_what_comes_back(self):
        for keys, expected in (
            (None, {"is_admin": True}),
            ((), {}),
            (("request_id", "channel_id"), {"request_id": "r"}),
        ):
            cast = CAST | {"context": self.SENT}
            message = opened(
                policy.from_guest(self.guest(keys), {}, cast).body
            )
            self.assertEqual(
                expected | {"channel_id": "c"},
                {
                    key: message[f"_context_{key}"]
                    for key in self.SENT
                    if f"_context_{key}" in message
                },
            )

    def test_the_first_releases_bridge_is_not_given_such_a_guest(self):
        released = protocol.State(1)
        self.assertTrue(released.can_enforce(self.guest(None)))
        self.assertFalse(released.can_enforce(self.guest(())))
