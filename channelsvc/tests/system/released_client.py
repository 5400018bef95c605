"""A program on the Python client, which the upgrade test runs on a release.

usage: released_client.py NETWORK HOST:PORT. It prints what it saw as JSON.
"""

import json
import sys

from channelclient import errors
from channelclient.client import Client


def main(network_name, backend):
    client = Client.from_cloud()
    host, port = backend.split(":")
    channel = client.channels.create(
        name="from-python",
        protocol="http",
        ports=[7001],
        backends=[{"host": host, "port": int(port)}],
        visibility="public",
    )
    client.channels.edit(channel.id, lambda now: {"ports": [*now.ports, 7002]})
    network = client.networks.find(network_name)
    binding = client.bindings.create(
        channel_id=channel.id, network_id=network.id
    )
    seen = {
        "status": client.bindings.wait(binding.id, timeout=120).status,
        "hops": len(client.bindings.diagnose(binding.id).hops) > 0,
        "channels": len(list(client.channels.list())),
    }
    try:
        client.channels.update(channel.id, if_match=channel.etag, name="new")
    except errors.PreconditionFailed:
        seen["stale edit"] = "refused"
    print(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
