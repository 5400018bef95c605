"""channelsvc-proxy: the HTTP proxy through which callers dial guests."""

import resource

from channelsvc.cmd import launch
from channelsvc.proxy.service import Proxy
from channelsvc.rpc import transport


def main() -> int:
    conf = launch.configure()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return launch.serve(
        lambda: Proxy(conf, transport.connect(conf)), working=Proxy.working
    )
