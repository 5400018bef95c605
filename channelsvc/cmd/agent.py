"""``channelsvc-agent``: serve the channels of this host's networks."""

from collections.abc import Sequence
import sys

from channelsvc.agent.service import Agent
from channelsvc.cmd import launch
from channelsvc.rpc import transport


def main(arguments: Sequence[str] | None = None) -> int:
    conf = launch.configure(arguments)
    return launch.serve(lambda: Agent(conf, transport.connect(conf)))


if __name__ == "__main__":
    sys.exit(main())
