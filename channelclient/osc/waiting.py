"""``--wait``: return only when hosts serve what was asked for."""

import argparse
from typing import TYPE_CHECKING

from channelclient.osc.arguments import parsing

if TYPE_CHECKING:
    from channelclient.client import Client
    from channelclient.resources import Binding

DEFAULT_SECONDS = 120
REMOVED = "every host has closed it, and its Neutron port is gone"


def add_flags(
    parser: argparse.ArgumentParser,
    until: str = "the binding is ACTIVE or IDLE, and fail if it is not",
) -> None:
    parser.add_argument(
        "--wait", action="store_true", help=f"Wait until {until}"
    )
    parser.add_argument(
        "--wait-timeout",
        metavar="<seconds>",
        type=parsing.seconds,
        help=f"Give up waiting after this long (default: {DEFAULT_SECONDS} "
        "seconds). Implies --wait",
    )


def timeout(args: argparse.Namespace) -> int | None:
    """Return the seconds to wait; None if no wait is asked for."""
    if args.wait_timeout is not None:
        return int(args.wait_timeout)
    return DEFAULT_SECONDS if args.wait else None


def for_one(
    client: "Client", args: argparse.Namespace, binding: "Binding"
) -> "Binding":
    """Return the binding: as it is, or once it is served if so asked."""
    if (seconds := timeout(args)) is None:
        return binding
    return client.bindings.wait(binding.id, seconds)


def for_all(
    client: "Client", args: argparse.Namespace, **filters: str
) -> None:
    """Wait, if so asked, for the bindings that match."""
    if (seconds := timeout(args)) is not None:
        client.bindings.wait_all(seconds, **filters)


def check_removals(client: "Client", args: argparse.Namespace) -> None:
    """Refuse, before anything is deleted, a wait that cannot be done."""
    if timeout(args) is not None:
        client.caller()  # The same microversion added both.


def for_removal(
    client: "Client", args: argparse.Namespace, binding_id: str
) -> None:
    """Wait, if so asked, until a deleted binding is gone from the hosts."""
    if (seconds := timeout(args)) is not None:
        client.bindings.wait_gone(binding_id, seconds)
