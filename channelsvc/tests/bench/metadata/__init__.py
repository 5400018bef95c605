"""HTTP beside Neutron's metadata path, with ML2/OVS and with OVN.

Each path gets a test cloud of its own, with this service deployed in it.
``in_cloud`` measures the two there.
"""

from collections.abc import Iterable
import configparser
import os
import pathlib

from channelsvc.tests.bench import backend_host, clouds
from channelsvc.tests.bench.figures import Effort, Figure
from channelsvc.tests.bench.metadata import in_cloud

#: The agent's threads. OVN's agent waits for no server, and is fastest with
#: its default of none.
_METADATA_WORKERS = {"ovs": in_cloud.CONNECTIONS, "ovn": 0}


def measure(effort: Effort) -> Iterable[Figure]:
    return clouds.measure(effort, __name__, _configure)


def _configure(etc: pathlib.Path, backend: str) -> None:
    """Size Neutron for load, and give it our backend in place of Nova."""
    _set(
        etc / "metadata.ini",
        nova_metadata_host=backend_host.ADDRESS,
        nova_metadata_port=in_cloud.BACKEND_PORT,
        metadata_workers=_METADATA_WORKERS[backend],
    )
    _set(etc / "ovs.ini", rpc_workers=len(os.sched_getaffinity(0)))


def _set(path: pathlib.Path, **options: object) -> None:
    settings = configparser.ConfigParser(interpolation=None)
    settings.read_string(path.read_text())
    settings.read_dict({"DEFAULT": options})
    with path.open("w") as file:
        settings.write(file)
