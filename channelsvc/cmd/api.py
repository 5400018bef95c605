"""channelsvc-api: the REST API."""

from channelsvc.api.server import Server
from channelsvc.cmd import launch
from channelsvc.rpc import transport


def main() -> int:
    conf = launch.configure()
    return launch.serve(lambda: Server(conf, transport.connect(conf)))
