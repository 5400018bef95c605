"""channelsvc-conductor."""

import gc

from channelsvc.cmd import launch
from channelsvc.conductor.service import Conductor
from channelsvc.rpc import transport


def main() -> int:
    conf = launch.configure()
    gc.freeze()  # Spares each collection a walk through all the modules.
    # A plan is thousands of objects that all live until it is sent.
    gc.set_threshold(20_000)
    return launch.serve(
        lambda: Conductor(conf, transport.connect(conf)), Conductor.listening
    )
