"""The interface by which ``openstack`` finds the commands and the client."""

import argparse
import os
import re
from typing import TYPE_CHECKING

from osc_lib import exceptions

if TYPE_CHECKING:
    from osc_lib.clientmanager import ClientManager

    from channelclient.client import Client

API_NAME = "channel"
API_VERSION_OPTION = "os_channel_api_version"
DEFAULT_API_VERSION = "1"


def make_client(instance: "ClientManager") -> "Client":
    """Return a client on the session that ``openstack`` has set up."""
    from channelclient.client import Client

    return Client.from_region(instance._cli_options)


def check_api_version(version: str) -> bool:
    """Refuse a version that has no commands; the API judges the rest."""
    if not re.fullmatch(r"1(\.[0-9]+)?", version):
        raise exceptions.CommandError(
            f"{version!r} is not a channel API version: use 1, or a "
            "microversion such as 1.0"
        )
    return True


def build_option_parser(
    parser: argparse.ArgumentParser,
) -> argparse.ArgumentParser:
    """Add the global option."""
    parser.add_argument(
        "--os-channel-api-version",
        metavar="<channel-api-version>",
        default=os.environ.get("OS_CHANNEL_API_VERSION"),
        help="Channel API microversion, by default the newest that the "
        "client knows (Env: OS_CHANNEL_API_VERSION)",
    )
    return parser
