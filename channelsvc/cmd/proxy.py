"""channelsvc-proxy: the HTTP proxy through which callers dial guests."""

import gc
import resource
import sys

from channelsvc.cmd import launch
from channelsvc.proxy.service import Proxy
from channelsvc.rpc import transport


def main() -> int:
    conf = launch.configure()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    gc.freeze()  # Spares each collection a walk through all the modules.
    # After each system call, the loop waits this long for a thread that is
    # reading SQL to give up the interpreter. The default is 5 ms.
    sys.setswitchinterval(0.0002)
    return launch.serve(
        lambda: Proxy(conf, transport.connect(conf)), working=Proxy.working
    )
