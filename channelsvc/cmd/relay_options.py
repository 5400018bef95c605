"""Reading the relay's command line and configuration files."""

from collections.abc import Sequence
import logging
import os
import sys

from oslo_config import cfg
from oslo_log import log

from channelsvc import conf as options
from channelsvc.cmd import launch
from channelsvc.cmd.plain_log import STDERR, STDOUT, PlainLog
from channelsvc.cmd.relay_start import Start
from channelsvc.relay.settings import Settings

CLI_OPTS = [
    cfg.BoolOpt(
        "detach",
        default=False,
        help="Go on in the background, and exit with 0 once it is serving.",
    ),
    cfg.StrOpt("user", help="Overrides [relay] user."),
    cfg.StrOpt(
        "state-path",
        dest="state_path_override",
        metavar="PATH",
        help="Overrides [DEFAULT] state_path.",
    ),
]

# The logging options that ``PlainLog`` follows, and oslo.config's own.
_PLAIN = frozenset(
    {"debug", "log_dir", "log_file", "use_stderr"}
    | {"config_dir", "config_file", "config_source"}
)


def read(arguments: Sequence[str] | None) -> Start:
    """Parse the configuration and set up logging, or exit in one line."""
    conf = options.new(without=options.CONTROLLER_GROUPS)
    conf.register_cli_opts(CLI_OPTS)
    launch.configure(arguments, conf)
    settings = Settings(
        state_path=os.path.abspath(
            conf.state_path_override or conf.state_path
        ),
        **{**conf.relay, "user": conf.user or conf.relay.user},
    )
    return Start(settings, conf.detach, _plain_log(conf))


def _plain_log(conf: cfg.ConfigOpts) -> PlainLog | None:
    """Describe the logging that is set up, unless only oslo.log can do it."""
    defaults = cfg.ConfigOpts()
    log.register_options(defaults)
    defaults(
        [], default_config_files=[], default_config_dirs=[], use_env=False
    )
    if any(conf[x] != defaults[x] for x in defaults if x not in _PLAIN):
        return None
    targets = []
    for handler in logging.getLogger().handlers:
        if isinstance(handler, logging.FileHandler):
            targets.append(handler.baseFilename)
        elif isinstance(handler, logging.StreamHandler):
            targets.append(STDOUT if handler.stream is sys.stdout else STDERR)
    return PlainLog(tuple(targets), conf.debug)
