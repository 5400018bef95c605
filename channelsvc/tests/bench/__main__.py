"""Run this service beside its peers, and compare them."""

import argparse
import importlib
import json
import os
import pathlib
import platform
import resource
import signal
import sys
import tempfile
import time
from typing import Any

import psutil

from channelsvc.sandbox import pid_namespace
from channelsvc.tests.bench import table
from channelsvc.tests.bench.figures import Effort, Figure
from channelsvc.tests.cloud.lab import cache, releases

BENCHMARKS = {
    "density": "memory, idle CPU, binding and agent start at 1,000 networks",
    "footprint": "the memory and idle CPU of density alone",
    "tcp": "bulk transfer, new connections and latency beside HAProxy",
    "idle": "the relay's memory for 10,000 idle connections",
    "http": "kept-alive requests beside a single HAProxy",
    "udp": "datagrams beside nginx",
    "inbound": "the proxy: opening, bulk transfer, unbinding, 10,000 scrapes",
    "metadata": "requests and latency beside Neutron's metadata path",
    "metadata_memory": "memory at 1,000 networks beside Neutron's proxies",
    "migration": "how soon the proxy reaches a guest that has moved",
    "fleet": "one conductor and 100, 300 and 1,000 simulated agents",
    "following": "the three ways to follow 100,000 ports, with no agents",
    "api": "listing among 100,000 bindings, and a rule that binds 1,000",
    "writes": "32 projects' writes beside one's, with a distant MariaDB",
    "guest_rpc": "a call through the bridge beside one straight to RabbitMQ",
}
_DEFAULT = [name for name in BENCHMARKS if name != "footprint"]
_TRAFFIC = ("tcp", "idle", "http", "udp", "inbound")
MAX_ROUNDS = 25
MIN_HOSTS, MAX_HOSTS = 20, 2000
#: A benchmark is stopped after this long, and as long again for each round.
TIMEOUT = 300


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/bench",
        description=__doc__,
        epilog="benchmarks:\n"
        + "\n".join(f"  {k:<17}{v}" for k, v in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="BENCHMARK",
        help="default: all but footprint, and with --quick not following",
    )
    parser.add_argument(
        "--rounds", type=int, help="samples of each contender (default: 5)"
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help="one round at tiny sizes, only to see that they run",
    )
    parser.add_argument(
        "--hosts",
        type=int,
        action="append",
        metavar="N",
        help="a size for fleet; may be repeated (default: 100, 300 and 1000)",
    )
    parser.add_argument(
        "--json", action="store_true", help="print JSON, with every sample"
    )
    parser.add_argument(
        "--chart",
        type=pathlib.Path,
        metavar="FILE",
        help="draw density's memory against networks, as SVG",
    )
    arguments = parser.parse_args()
    if path := arguments.chart:
        if "density" not in (arguments.names or BENCHMARKS):
            parser.error("--chart needs the benchmark density")
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"--chart: {path} is not a file in a directory")
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(
                f"no benchmark {name!r}; there are {', '.join(BENCHMARKS)}"
            )
    if arguments.rounds is None:
        arguments.rounds = 1 if arguments.quick else 5
    if not 1 <= arguments.rounds <= MAX_ROUNDS:
        parser.error(f"--rounds must be from 1 to {MAX_ROUNDS}")
    if arguments.quick and not arguments.names:
        # Nearly all of its code is fleet's.
        arguments.names = [x for x in _DEFAULT if x != "following"]
    if not arguments.hosts:
        arguments.hosts = [30] if arguments.quick else [100, 300, 1000]
    if not all(MIN_HOSTS <= x <= MAX_HOSTS for x in arguments.hosts):
        parser.error(f"--hosts must be from {MIN_HOSTS} to {MAX_HOSTS}")
    return arguments


def machine() -> dict[str, Any]:
    cpuinfo = pathlib.Path("/proc/cpuinfo").read_text()
    model = cpuinfo.partition("model name")[2].partition("\n")[0]
    return {
        "cpu": model.strip("\t: ") or platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "kernel": platform.release(),
        "python": platform.python_version(),
        "load_before": round(os.getloadavg()[0], 1),
    }


def run(
    name: str, rounds: int, quick: bool, hosts: int
) -> tuple[list[Figure], bool]:
    """Run one benchmark where nothing of it can outlive it.

    Return the figures that it gave, and whether it then ended well.
    """
    if name in ("metadata", "metadata_memory", "migration"):
        # Nothing can be fetched from inside the seal.
        cache.openstack_virtualenv(releases.NEWEST)
    with tempfile.TemporaryDirectory(prefix="bench-") as directory:
        os.chmod(directory, 0o755)
        effort = Effort(rounds, quick, pathlib.Path(directory), hosts)
        found = effort.directory / "figures.jsonl"
        found.touch()

        def give_up(*_: object) -> None:
            print(f"{name} took too long", file=sys.stderr, flush=True)
            os._exit(1)

        def work() -> int:
            os.dup2(2, 1)
            signal.signal(signal.SIGALRM, give_up)
            signal.alarm(TIMEOUT * (1 + rounds))
            path = f".traffic.{name}" if name in _TRAFFIC else f".{name}"
            module = importlib.import_module(path, __package__)
            for figure in module.measure(effort):
                with found.open("a") as file:
                    print(json.dumps(figure.dump()), file=file)
            return 0

        sys.stdout.flush()
        if (child := os.fork()) == 0:
            pid_namespace.die_with_parent()
            pid_namespace.exit_after(lambda: pid_namespace.run(work))
        try:
            status = os.waitpid(child, 0)[1]
        except KeyboardInterrupt:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            raise
        lines = found.read_text().splitlines()
        return [Figure.load(json.loads(x)) for x in lines], status == 0


def main() -> int:
    arguments = parse()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    report: dict[str, Any] = {
        "machine": machine(),
        "rounds": arguments.rounds,
        "quick": arguments.quick,
        "benchmarks": {},
        "failed": [],
    }
    if not arguments.json:
        print(", ".join(f"{k}: {v}" for k, v in report["machine"].items()))
        print(table.HEADING)
    runs = [
        (name, hosts)
        for name in dict.fromkeys(arguments.names or _DEFAULT)
        for hosts in (arguments.hosts if name == "fleet" else [0])
    ]
    for name, hosts in runs:
        began = time.monotonic()
        figures, ended = run(name, arguments.rounds, arguments.quick, hosts)
        outcome = "ended" if ended else "failed"
        seconds = time.monotonic() - began
        print(f"{name} {outcome} after {seconds:.0f} s", file=sys.stderr)
        if not ended:
            report["failed"].append(name)
        if not figures:
            continue
        dumps = [figure.dump() for figure in figures]
        report["benchmarks"].setdefault(name, []).extend(dumps)
        if arguments.quick:  # Targets are about the full sizes.
            for each in dumps:
                each["met"] = None
        if not arguments.json:
            print(*table.lines(figures, not arguments.quick), sep="\n")
    if arguments.json:
        print(json.dumps(report, indent=1))
    if arguments.chart and "density" not in report["failed"]:
        # Only now, so that no benchmark's process has it in memory.
        from channelsvc.tests.bench.density import chart

        found = map(Figure.load, report["benchmarks"]["density"])
        chart.draw(found, arguments.chart)
    return 1 if report["failed"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
