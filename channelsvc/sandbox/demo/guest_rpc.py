"""The demo's step on guest RPC.

The embedded bus exists within one process, so this step runs a service of
its own in the demo's process, beside the code that calls the guest.
"""

import contextlib
import json
import logging
import os
import pathlib
import queue
import shlex
import subprocess
import sys
from typing import Any

import oslo_messaging

from channelsvc import conf as options
from channelsvc.model.intent import rpc
from channelsvc.rpc import transport
from channelsvc.sandbox.demo.transcript import StepFailed, Transcript
from channelsvc.sandbox.deployment import Deployment
from channelsvc.sandbox.topology import Guest
from channelsvc.standalone import settings
from channelsvc.standalone.service import Standalone

_CONFIG = f"""
[agent]
spawn = false
[guests]
libvirt_uri =
[bus:embedded]
transport_url = {settings.EMBEDDED_BUS}
exchanges = dbaas
"""
_TIMEOUT = 120


class _Conductor:
    def __init__(self) -> None:
        self.heard: queue.Queue[dict[str, Any]] = queue.Queue()

    def heartbeat(self, context: dict[str, Any], status: str) -> None:
        stamp = {k: v for k, v in context.items() if k.startswith("channel_")}
        self.heard.put({"status": status, **stamp})


def run(transcript: Transcript, guest: Guest, directory: str) -> None:
    """Reach an agent in a guest over a unix socket.

    :raises StepFailed: as soon as one thing goes wrong.
    """
    transcript.step(
        "RPC reaches an agent in a guest that has no broker password"
    )
    os.makedirs(directory)
    deployment = Deployment(directory, [], _CONFIG)
    logging.basicConfig(filename=deployment.log_file, level=logging.INFO)
    conf = options.parse(
        options.new(), [f"--config-file={deployment.config_file}"]
    )
    service = Standalone(conf)
    folder = pathlib.Path(conf.guests.directory, guest.instance_id)
    folder.mkdir(parents=True)
    with contextlib.ExitStack() as stack:
        service.start()
        stack.callback(service.stop)
        channel_id = _bind(Transcript(deployment.openstack), guest)
        url = f"channel://{folder / rpc.link_name(channel_id, 'unix')}"
        try:
            _converse(transcript, stack, transport.connect(conf), guest, url)
        except (oslo_messaging.MessagingException, queue.Empty) as error:
            raise StepFailed(f"guest RPC failed: {error!r}") from error


def _bind(transcript: Transcript, guest: Guest) -> str:
    channel_id = transcript.openstack(
        "admin",
        "channel create agent --protocol rpc --rpc-bus embedded "
        "--rpc-exchange dbaas --rpc-topic 'guestagent.{alias}' "
        "--rpc-call describe --rpc-guest-cast conductor=heartbeat "
        "--rpc-context-key request_id -f value -c id",
    )
    transcript.openstack(
        "admin",
        f"channel bind agent --server {guest.instance_id} --alias db1 "
        "--link unix --wait -c status",
    )
    return channel_id.strip()


def _converse(
    transcript: Transcript,
    stack: contextlib.ExitStack,
    bus: oslo_messaging.Transport,
    guest: Guest,
    url: str,
) -> None:
    conductor = _Conductor()
    server = oslo_messaging.get_rpc_server(
        bus,
        oslo_messaging.Target("dbaas", "conductor", server="1"),
        [conductor],
    )
    server.start()
    stack.callback(server.wait)
    stack.callback(server.stop)
    client = oslo_messaging.get_rpc_client(
        bus,
        oslo_messaging.Target("dbaas", "guestagent.db1"),
        timeout=_TIMEOUT,
    )
    client.cast({}, "prepare", database="shop")
    transcript.show(
        "The operator casts prepare(database='shop') to guestagent.db1"
    )

    command = ["-m", "channelsvc.sandbox.demo.guest_agent", url]
    transcript.show(f"{guest.name}$ python {shlex.join(command)}")
    with guest.entered():
        stack.enter_context(
            subprocess.Popen([sys.executable, *command], stdin=subprocess.PIPE)
        )
    heard = conductor.heard.get(timeout=_TIMEOUT)
    transcript.show(
        "The agent's heartbeat arrives", json.dumps(heard, indent=2)
    )
    transcript.expect(heard, {"channel_instance_id": guest.instance_id})

    context = {"request_id": "req-1", "auth_token": "s3cret"}
    answer = client.call(context, "describe")
    transcript.show(
        f"The operator calls describe() with the context {context}",
        json.dumps(answer, indent=2),
    )
    transcript.expect(
        answer, {"database": "shop", "context": {"request_id": "req-1"}}
    )

    try:
        client.call({}, "prepare", database="other")
    except oslo_messaging.RemoteError as error:
        transcript.show("The operator calls prepare()", error.value)
        transcript.expect(vars(error), {"exc_type": "MessageDeliveryFailure"})
    else:
        raise StepFailed("a call that the channel does not list was served")
