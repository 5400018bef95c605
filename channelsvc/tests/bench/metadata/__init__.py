"""HTTP beside Neutron's metadata path, with ML2/OVS and with OVN.

Each path gets a test cloud of its own, with this service deployed in it.
``in_cloud`` measures the two there.
"""

from collections.abc import Iterator
import configparser
import json
import os
import pathlib
import sys

from channelsvc.tests import daemon
from channelsvc.tests.bench.figures import Effort, Figure
from channelsvc.tests.bench.metadata import in_cloud
from channelsvc.tests.cloud import lab
from channelsvc.tests.cloud.lab import layout, releases
from channelsvc.tests.cloud.lab.machines import namespaces

#: Only a backstop: the cloud ends with the benchmark's namespaces.
_LIFETIME = 7200
#: The agent's threads. OVN's agent waits for no server, and is fastest with
#: its default of none.
_METADATA_WORKERS = {"ovs": in_cloud.FEW, "ovn": 0}


def measure(effort: Effort) -> Iterator[Figure]:
    for backend in effort.size(["ovs", "ovn"], ["ovn"]):
        cloud = namespaces.Namespaces(effort.directory / backend)
        cloud.create(backend, releases.NEWEST, _LIFETIME)
        try:
            _configure(cloud.state / "etc", backend)
            _run(cloud, lab.__name__, "--inside", "up", backend)
            _run(
                cloud,
                __name__,
                json.dumps({"rounds": effort.rounds, "quick": effort.quick}),
            )
        finally:
            cloud.destroy()
        found = json.loads((cloud.state / in_cloud.RESULT).read_text())
        yield from map(Figure.load, found)


def _configure(etc: pathlib.Path, backend: str) -> None:
    """Size Neutron for load, and give it our backend in place of Nova."""
    _set(
        etc / "metadata.ini",
        nova_metadata_host=layout.BACKEND_ADDRESS,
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


def _run(cloud: namespaces.Namespaces, module: str, *arguments: str) -> None:
    if status := cloud.run([sys.executable, "-m", module, *arguments]):
        raise daemon.DaemonError(f"{module} exited with {status}")
