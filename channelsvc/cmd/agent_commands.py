"""What ``channelsvc-agent`` does: serve, clean up, or send the last usage."""

from collections.abc import Sequence
import gc
import sys

from oslo_config import cfg

from channelsvc import conf as options
from channelsvc.agent import clean_up
from channelsvc.agent.service import Agent
from channelsvc.agent.sync.usage_sender import UsageSender, running_writers
from channelsvc.cmd import launch
from channelsvc.host import heap
from channelsvc.rpc import transport
from channelsvc.rpc.conductor import ConductorClient, Unavailable

CLI_OPTS = [
    cfg.BoolOpt(
        "clean-up",
        default=False,
        help="Remove the routes, namespaces, ports and saved plan that a "
        "stopped agent has left on this host, and exit.",
    ),
    cfg.BoolOpt(
        "send-usage",
        default=False,
        help="Report the usage that is still on this host's disk, and exit. "
        "Run it after stopping the relay of a host that is being retired.",
    ),
    cfg.BoolOpt(
        "dry-run",
        default=False,
        help="With --clean-up, only say what would be removed.",
    ),
]


def run(arguments: Sequence[str] | None) -> int:
    heap.keep_small()
    conf = options.new(without=options.CONTROLLER_GROUPS)
    conf.register_cli_opts(CLI_OPTS)
    launch.configure(arguments, conf)
    if conf.send_usage:
        if conf.clean_up or conf.dry_run:
            sys.exit("channelsvc-agent: give --send-usage by itself")
        return _send_usage(conf)
    if conf.clean_up:
        return clean_up.run(conf, conf.dry_run)
    if conf.dry_run:
        sys.exit("channelsvc-agent: --dry-run needs --clean-up")
    gc.freeze()  # Spares each collection a walk through all the modules.
    return launch.serve(
        lambda: Agent(conf, transport.connect(conf)), working=Agent.working
    )


def _send_usage(conf: cfg.ConfigOpts) -> int:
    try:
        running = running_writers(conf.state_path)
        sender = UsageSender(conf, ConductorClient(transport.connect(conf)))
        sender.send()
    except (OSError, ValueError, Unavailable) as error:
        sys.exit(f"channelsvc-agent: some usage is not reported: {error}")
    if sender.unreadable:
        sys.exit(
            f"channelsvc-agent: {sender.unreadable} usage file(s) cannot be "
            "read; the log names them"
        )
    if running:
        sys.exit(
            f"channelsvc-agent: the {running[0]} is still running, and may "
            "count more; stop it and run this again"
        )
    print("The conductors have all of this host's usage.")
    return 0
