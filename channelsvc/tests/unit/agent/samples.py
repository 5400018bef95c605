"""Small plans, and a clock that tests move."""

from channelsvc.model.intent.kinds import Backend
from channelsvc.model.wire.plan import (
    BindingPlan,
    ChannelPlan,
    HostPlan,
    NetworkPlan,
)

CHANNEL = "00000000-0000-4000-8000-00000000000c"


class Clock:
    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now


def channel(*hosts, **fields):
    defaults = {
        "id": CHANNEL,
        "revision": 1,
        "protocol": "tcp",
        "ports": [1688],
        "backends": [Backend(host=host) for host in hosts or ["192.0.2.1"]],
    }
    return ChannelPlan(**defaults | fields)


def binding(name="b1", **fields):
    return BindingPlan(id=name, revision=1, channel_id=CHANNEL, **fields)


def network(name="blue", revision=1, bound=True, **fields):
    return NetworkPlan(
        id=name,
        revision=revision,
        anchors=[f"namespace:{name}"],
        bindings=[binding(f"on-{name}")] if bound else [],
        **fields,
    )


def answer(*networks, **channel_fields):
    return HostPlan(
        networks=list(networks), channels=[channel(**channel_fields)]
    )
