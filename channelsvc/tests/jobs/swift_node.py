"""Swift's own servers, with their files in a directory that is not /etc.

This runs in the virtualenv that has Swift.

usage: swift_node.py DIRECTORY rings KIND:PORT...
       swift_node.py DIRECTORY KIND CONFIG
"""

import importlib
import sys

from swift.common import ring, utils


def write_ring(directory, kind, port):
    builder = ring.RingBuilder(part_power=2, replicas=1, min_part_hours=0)
    place = {"region": 1, "zone": 1, "ip": "127.0.0.1", "port": int(port)}
    builder.add_dev(place | {"device": "disk", "weight": 1})
    builder.rebalance()
    builder.get_ring().save(f"{directory}/{kind}.ring.gz")


def main(directory, kind, *arguments):
    utils.set_swift_dir(directory)
    if kind == "rings":
        for each in arguments:
            write_ring(directory, *each.split(":"))
    else:
        sys.argv[1:] = [*arguments, "--verbose"]
        package = "obj" if kind == "object" else kind
        importlib.import_module(f"swift.{package}.server").main()


if __name__ == "__main__":
    main(*sys.argv[1:])
