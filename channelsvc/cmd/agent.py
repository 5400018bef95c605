"""``channelsvc-agent``: serve the channels of this host's networks."""

from collections.abc import Sequence
import gc
import sys

from oslo_config import cfg

from channelsvc import conf as options
from channelsvc.agent import clean_up
from channelsvc.agent.service import Agent
from channelsvc.cmd import launch
from channelsvc.host import heap
from channelsvc.rpc import transport

CLI_OPTS = [
    cfg.BoolOpt(
        "clean-up",
        default=False,
        help="Remove the routes, namespaces, ports and saved plan that a "
        "stopped agent has left on this host, and exit.",
    ),
    cfg.BoolOpt(
        "dry-run",
        default=False,
        help="With --clean-up, only say what would be removed.",
    ),
]


def main(arguments: Sequence[str] | None = None) -> int:
    heap.keep_small()
    conf = options.new(without=options.CONTROLLER_GROUPS)
    conf.register_cli_opts(CLI_OPTS)
    launch.configure(arguments, conf)
    if conf.clean_up:
        return clean_up.run(conf, conf.dry_run)
    if conf.dry_run:
        sys.exit("channelsvc-agent: --dry-run needs --clean-up")
    gc.freeze()  # Spares each collection a walk through all the modules.
    return launch.serve(
        lambda: Agent(conf, transport.connect(conf)), working=Agent.working
    )


if __name__ == "__main__":
    sys.exit(main())
