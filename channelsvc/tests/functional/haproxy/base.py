"""A real HAProxy, spawned and driven as the agent does it."""

import contextlib
import json
import os
import uuid

from testtools import content

from channelsvc.agent.haproxy import driver, master
from channelsvc.agent.haproxy.channel import HttpChannel
from channelsvc.agent.haproxy.render import config
from channelsvc.agent.spawn.processes import Process
from channelsvc.host import privileges
from channelsvc.host.paths import Directory
from channelsvc.model.wire.plan import ChannelPlan
from channelsvc.tests import base
from channelsvc.tests.functional.haproxy import peers

CHANNEL = "c0000000-0000-4000-8000-000000000001"
CALLER = {
    "network_id": "7c1f0a52-5d0e-4f0b-9c55-0d6f5d1f8a01",
    "project_id": "alice",
    "port_id": "0b9d6c3e-1f5a-4c7e-8a42-6a0c2f3d9b11",
    "instance_id": "5e2b7d14-9a3c-4e8f-b6d0-1c7a8f4e2d21",
}


def channel(*backends, id=CHANNEL, addresses=None, **fields):
    """Return a channel; each backend is a peers.Backend or its fields."""
    listed = [getattr(each, "address", each) for each in backends]
    plan = {"id": id, "revision": 1, "protocol": "http", "ports": [8080]}
    return HttpChannel(
        ChannelPlan.model_validate_json(
            json.dumps({**plan, "backends": listed, **fields})
        ),
        addresses or {each["host"]: [each["host"]] for each in listed},
    )


def new_id():
    return str(uuid.uuid4())


class HAProxyTestCase(base.SealedTestCase):
    def start(self, **options):
        """Start HAProxy where no socket path fits and only we may enter."""
        state_path = os.path.join(self.temp_dir(), "state $HOME #" + "x" * 100)
        os.mkdir(state_path, 0o700)
        self.conf = self.make_conf(
            DEFAULT={"state_path": state_path.replace("$", "$$")},
            haproxy=options,
        )
        self.haproxy = driver.HAProxy(self.conf)
        self.haproxy.prepare(privileges.account("nobody"))
        self.master = master.Master(self.haproxy.directory)
        self.process = Process(state_path, "haproxy")
        self.process.spawn(self.haproxy.command(), user="nobody")
        self.addCleanup(self.process.stop)
        self.addCleanup(self._attach_log, self.process.log)

    def _attach_log(self, path):
        self.addDetail(
            "haproxy", content.text_content(path.read_text()[-4000:])
        )

    def serve(self, *channels):
        if not hasattr(self, "haproxy"):
            self.start()
        self.assertEqual({}, self.haproxy.apply(channels))

    def serve_one(self, behaviour=None, **fields):
        """Serve a channel with one backend, and return that."""
        backend = self.backend(behaviour=behaviour)
        self.serve(channel(backend, **fields))
        return backend

    def backend(
        self, name="a", behaviour=None, host="127.0.0.1", port=0, context=None
    ):
        backend = peers.Backend(name, behaviour, host, port, context)
        self.addCleanup(backend.stop)
        return backend

    def dead_backend(self):
        backend = self.backend("dead")
        backend.stop()
        return backend

    def connect(
        self,
        channel_id=CHANNEL,
        action="ok",
        guest_id="guest",
        source="10.0.0.10",
        port=8080,
        **caller,
    ):
        with contextlib.closing(Directory(self.haproxy.directory)) as place:
            guest = peers.Guest(place.connect(config.HTTP_SOCKET, 60))
        authority = "|".join([action, channel_id, *(CALLER | caller).values()])
        guest.send(peers.proxy_header(authority, guest_id, source, port))
        return guest

    def guest(self, *arguments, **options):
        """Return a connection that is closed when the test ends."""
        guest = self.connect(*arguments, **options)
        self.addCleanup(guest.close)
        return guest

    def ask(self, *arguments, method="GET", body=b"", **caller):
        """Make one request on a connection of its own."""
        with contextlib.closing(self.connect(**caller)) as guest:
            return guest.ask(*arguments, method=method, body=body)

    def counted(self, channel_id=CHANNEL):
        return self.haproxy.statistics().channels[channel_id]

    def assert_refused(self, guest, response, status):
        """A refusal has a cause, and ends the connection."""
        self.assertEqual(status, response.status)
        self.assertNotEqual(b"", response.body)
        self.assertEqual(
            ["1"] if status == 503 else [], response.get("retry-after")
        )
        self.assertIsNone(guest.read())
