"""``channelsvc-standalone``: the whole service on one host."""

from collections.abc import Sequence
import sys

from oslo_config import cfg

from channelsvc import conf as options
from channelsvc.agent.spawn import processes
from channelsvc.cmd import launch

STOP = cfg.BoolOpt(
    "stop",
    default=False,
    help="End the relay and HAProxy, which serve on after the service itself "
    "has stopped, and exit.",
)


def main(arguments: Sequence[str] | None = None) -> int:
    conf = options.new()
    conf.register_cli_opt(STOP)
    launch.configure(arguments, conf)
    if conf.stop:
        return _stop(conf.state_path)
    # Imported late: --help and --stop need none of its libraries.
    from channelsvc.standalone.service import Standalone

    return launch.serve(
        lambda: Standalone(conf), Standalone.listening, Standalone.working
    )


def _stop(state_path: str) -> int:
    try:
        stopped = processes.stop_spawned(state_path)
    except OSError as error:
        print(f"channelsvc-standalone: {error}", file=sys.stderr)
        return 1
    print(f"Stopped {' and '.join(stopped)}" if stopped else "Nothing runs")
    return 0
