"""``channelsvc-bridge``: carry guest RPC between this host and the buses."""

from collections.abc import Sequence
import resource
import sys

from oslo_config import cfg

from channelsvc import conf as options
from channelsvc.bridge.service import Bridge
from channelsvc.cmd import launch
from channelsvc.conf import bridge as bridge_options
from channelsvc.host import privileges


def main(arguments: Sequence[str] | None = None) -> int:
    conf = options.new(without=options.CONTROLLER_GROUPS)
    launch.configure(arguments, conf)
    return launch.serve(lambda: _build(conf))


def _build(conf: cfg.ConfigOpts) -> Bridge:
    if not bridge_options.bus_groups(conf):
        raise ValueError(
            "there is no bus to serve; add a [bus:NAME] section with "
            "transport_url and exchanges"
        )
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    user = conf.agent.spawn_user if conf.agent.spawn else conf.bridge.user
    bridge = Bridge(conf, user)
    privileges.drop(user)
    return bridge


if __name__ == "__main__":
    sys.exit(main())
