"""``channelsvc-agent``: serve the channels of this host's networks."""

from collections.abc import Sequence
import sys

from channelsvc.cmd import lazy_imports

#: Its libraries import these, 4 MB in all, for features that it never uses.
UNUSED = "asyncio", "html", "more_itertools", "psutil", "rfc3986"


def main(arguments: Sequence[str] | None = None) -> int:
    lazy_imports.defer(*UNUSED)
    from channelsvc.model import base

    base.build_on_first_use()  # Most are the API's, or parts of others.
    from channelsvc.cmd import agent_commands

    return agent_commands.run(arguments)


if __name__ == "__main__":
    sys.exit(main())
