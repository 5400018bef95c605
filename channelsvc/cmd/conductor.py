"""channelsvc-conductor."""

from channelsvc.cmd import launch
from channelsvc.conductor.service import Conductor
from channelsvc.rpc import transport


def main() -> int:
    conf = launch.configure()
    return launch.serve(
        lambda: Conductor(conf, transport.connect(conf)), Conductor.listening
    )
