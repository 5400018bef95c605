"""Runs in a guest: prints what cloud-init's OpenStack data source reads.

usage: read_metadata.py URL...
"""

import json
import sys
import tempfile

from cloudinit import helpers, util
from cloudinit.sources import DataSourceOpenStack

# Its probe for lying resolvers would time out, and give the host a head start.
util._DNS_REDIRECT_IP = set()


def read(url):
    # One try, with time for Nova to answer it on a busy machine.
    settings = {"metadata_urls": [url], "max_wait": -1, "retries": 0}
    settings["timeout"] = 60
    with tempfile.TemporaryDirectory() as directory:
        source = DataSourceOpenStack.DataSourceOpenStack(
            {"datasource": {"OpenStack": settings}},
            None,
            helpers.Paths({"cloud_dir": directory, "run_dir": directory}),
        )
        # This skips only its look at the machine's DMI, which is not a VM's.
        found = source._crawl_metadata()
    # It falls back to IPv4 in silence, so say which address answered.
    answered = source.metadata_address
    return answered, found["metadata"]["uuid"], found["userdata"].decode()


print(json.dumps([read(url) for url in sys.argv[1:]]))
