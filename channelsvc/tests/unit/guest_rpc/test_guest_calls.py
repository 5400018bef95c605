"""A guest's calls: their places, and what comes back. No broker is needed."""

import json
import sys
from unittest import mock

from oslo_messaging._drivers import common

from channelsvc.bridge import protocol
from channelsvc.bridge.guests.guest_calls import GuestCalls
from channelsvc.bridge.messages import envelope, policy
from channelsvc.bridge.messages.reply_queue import ReplyQueue
from channelsvc.tests import base


class Places(base.TestCase):
    def setUp(self):
        super().setUp()
        bus, self.guest, self.link = mock.Mock(), mock.Mock(), mock.Mock()
        bus.declare = lambda queues: setattr(queues, "state", "declared")
        replies = ReplyQueue(bus)
        replies.open()
        self.deliver = bus.subscribe.call_args.args[1]
        self.link.closed = False
        self.guest.open_calls = 0
        self.guest.spec = mock.Mock(
            policy=protocol.Policy(guest_calls={"up": ("slow",)}),
            bus="main",
            channel_id="channel",
            instance_id="server",
        )
        context = self.guest.context
        context.reply_queues = {"main": replies}
        context.limits = mock.Mock(
            calls=1, call_seconds=600, max_answer_bytes=2**16
        )
        self.calls = GuestCalls(self.guest, {}, self.link)
        self.parse = mock.Mock(wraps=envelope.parse_reply)
        self.patch(envelope, "parse_reply", self.parse)

    def call(self, key):
        message = {"method": "slow", "args": {}}
        frame = {"id": key, "topic": "up", "context": {}, "timeout": 1}
        self.calls.begin(key, frame | {"message": message})

    def answer(self, result):
        """Answer the last call as oslo.messaging does; return the size."""
        sent = envelope.parse(self.guest.publish.call_args.args[0].body)
        reply = {"result": result, "failure": None, "ending": True}
        reply |= {"_msg_id": sent.caller.message_id, "_unique_id": "0" * 32}
        body = json.dumps(common.serialize_msg(reply)).encode()
        self.deliver(mock.Mock(body=body))
        return len(body)

    def wait(self):
        """Fire the latest timer, and return its seconds."""
        timer = self.guest.context.loop.call_later
        seconds, callback, *args = timer.call_args.args
        callback(*args)
        return seconds

    def told(self):
        return [x.kwargs["type"] for x in self.link.send.call_args_list]

    def charged(self):
        return self.guest.rate_limiter.spend.call_args.kwargs["size"]

    def test_a_call_that_timed_out_keeps_its_place_until_its_answer(self):
        self.call("1")
        self.wait()
        self.call("2")
        self.assertEqual(["expired", "busy"], self.told())
        self.assertEqual(self.answer("late"), self.charged())
        self.parse.assert_not_called()
        self.link.write_buffer.send.assert_not_called()
        self.assertEqual(0, self.guest.open_calls)

    def test_with_no_answer_the_place_is_freed_after_a_minute(self):
        self.call("1")
        self.assertEqual([1, 59], [self.wait(), self.wait()])
        self.assertEqual(0, self.guest.open_calls)
        self.answer("too late")
        self.parse.assert_not_called()
        self.assertEqual(["expired"], self.told())

    def test_only_an_answer_that_cannot_fit_is_refused_unparsed(self):
        self.call("1")
        self.assertEqual(self.answer("x" * 2**18), self.charged())
        self.parse.assert_not_called()
        self.assertEqual(["refused"], self.told())
        self.call("2")
        self.answer('"' * 32_000)  # The envelope doubles it.
        self.link.write_buffer.send.assert_called_once()


class Unknown(Exception):
    __module__ = "far.away"


def serialized(error):
    def controller_code():
        raise error

    try:
        controller_code()
    except Exception:
        return common.serialize_remote_exception(sys.exc_info())


class Tracebacks(base.TestCase):
    def assert_cut(self, error):
        reply = envelope.Reply("id", True, None, json.loads(serialized(error)))
        failure = policy.answer_to_guest(reply)["failure"]
        self.assertNotIn("controller_code", json.dumps(failure))
        self.assertIn("boom", failure["message"])

    def test_that_of_a_further_server_stays_behind(self):
        for kind in ValueError, Unknown:
            first = serialized(kind("boom"))
            self.assert_cut(common.deserialize_remote_exception(first, []))

    def test_one_within_keyword_arguments_stays_behind(self):
        lines = json.loads(serialized(ValueError()))["tb"]
        error = Unknown("boom")
        error.kwargs = {"cause": {"lines": lines, "text": "".join(lines)}}
        self.assert_cut(error)
