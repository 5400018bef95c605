"""Running a benchmark inside a test cloud of its own."""

from collections.abc import Callable, Iterable
import json
import pathlib
import sys

from channelsvc.tests import daemon
from channelsvc.tests.bench.figures import Effort, Figure
from channelsvc.tests.cloud import lab
from channelsvc.tests.cloud.lab import layout, releases
from channelsvc.tests.cloud.lab.machines import namespaces

TITLES = {"ovs": "ML2/OVS", "ovn": "OVN"}
#: The figures, in the cloud's state directory.
_RESULT = "figures.json"
#: Only a backstop: the cloud ends with the benchmark's namespaces.
_LIFETIME = 7200


def measure(
    effort: Effort,
    module: str,
    configure: Callable[[pathlib.Path, str], None] | None = None,
) -> Iterable[Figure]:
    """Boot a cloud with each backend, and run a module that calls ``main``.

    :param configure: Is given a cloud's ``etc`` and backend before it boots.
    """
    for backend in effort.size(["ovs", "ovn"], ["ovn"]):
        cloud = namespaces.Namespaces(effort.directory / backend)
        cloud.create(backend, releases.NEWEST, _LIFETIME)
        try:
            if configure:
                configure(cloud.state / "etc", backend)
            _run(cloud, lab.__name__, "--inside", "up", backend)
            _run(
                cloud,
                module,
                json.dumps({"rounds": effort.rounds, "quick": effort.quick}),
            )
        finally:
            cloud.destroy()
        found = json.loads((cloud.state / _RESULT).read_text())
        yield from map(Figure.load, found)


def _run(cloud: namespaces.Namespaces, module: str, *arguments: str) -> None:
    if status := cloud.run([sys.executable, "-m", module, *arguments]):
        raise daemon.DaemonError(f"{module} exited with {status}")


def main(work: Callable[[Effort], Iterable[Figure]]) -> None:
    """Inside the cloud, do the work and leave its figures for ``measure``."""
    effort = Effort(directory=layout.STATE / "tmp", **json.loads(sys.argv[1]))
    dumps = [figure.dump() for figure in work(effort)]
    (layout.STATE / _RESULT).write_text(json.dumps(dumps))
