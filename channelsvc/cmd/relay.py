"""``channelsvc-relay``: start the data plane, or take over a running one."""

from collections.abc import Callable, Sequence
import os
import sys

from oslo_config import cfg

from channelsvc import conf as options
from channelsvc.cmd import launch
from channelsvc.relay.settings import Settings
from channelsvc.relay.supervisor import main as supervisor

CLI_OPTS = [
    cfg.BoolOpt(
        "detach",
        default=False,
        help="Go on in the background, and exit with 0 once it is serving.",
    ),
    cfg.StrOpt("user", help="Overrides [relay] user."),
]


def main(arguments: Sequence[str] | None = None) -> int:
    conf = options.new(without=options.CONTROLLER_GROUPS)
    conf.register_cli_opts(CLI_OPTS)
    conf.register_cli_opt(
        cfg.StrOpt(
            "state-path",
            dest="state_path_override",
            metavar="PATH",
            help="Overrides [DEFAULT] state_path.",
        )
    )
    launch.configure(arguments, conf)
    settings = Settings(
        state_path=os.path.abspath(
            conf.state_path_override or conf.state_path
        ),
        **{**conf.relay, "user": conf.user or conf.relay.user},
    )
    try:
        supervisor.run(settings, _detach() if conf.detach else lambda: None)
    except (OSError, ValueError) as error:
        print(f"channelsvc-relay: {error}", file=sys.stderr)
        return 1
    return 0


def _detach() -> Callable[[], None]:
    """Fork, and return in the child what it calls to let the parent exit."""
    reader, writer = os.pipe()
    if os.fork():
        os.close(writer)
        sys.exit(0 if os.read(reader, 1) else 1)
    os.close(reader)
    os.setsid()
    pipe = os.fdopen(writer, "wb", buffering=0)
    os.register_at_fork(after_in_child=pipe.close)

    def on_ready() -> None:
        with pipe:
            pipe.write(b"1")

    return on_ready


if __name__ == "__main__":
    sys.exit(main())
