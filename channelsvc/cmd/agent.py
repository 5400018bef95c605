"""``channelsvc-agent``: serve the channels of this host's networks."""

from collections.abc import Sequence
import gc
import sys

from channelsvc import conf as options
from channelsvc.agent.service import Agent
from channelsvc.cmd import launch
from channelsvc.host import heap
from channelsvc.rpc import transport


def main(arguments: Sequence[str] | None = None) -> int:
    heap.keep_small()
    conf = options.new(without=options.CONTROLLER_GROUPS)
    launch.configure(arguments, conf)
    gc.freeze()  # Spares each collection a walk through all the modules.
    return launch.serve(lambda: Agent(conf, transport.connect(conf)))


if __name__ == "__main__":
    sys.exit(main())
