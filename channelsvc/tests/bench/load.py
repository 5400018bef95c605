"""wrk and iperf3, run in guests. Any error in their work is raised."""

from collections.abc import Sequence
import json
import re
import subprocess

from channelsvc.sandbox.topology import Guest, Namespace
from channelsvc.tests import daemon


class LoadFailed(Exception):
    """Some of the work was refused or lost."""


def wrk(
    namespaces: Sequence[Namespace],
    url: str,
    seconds: int,
    connections: int,
    keep_alive: bool = True,
    timeout: int = 10,
) -> int:
    """Spread connections over guests, and return the requests answered."""
    command = [
        *("wrk", "-t1", f"-c{connections // len(namespaces)}"),
        *(f"-d{seconds}s", f"--timeout={timeout}s", url),
        *(() if keep_alive else ("-H", "Connection: close")),
    ]
    running = [
        subprocess.Popen(
            each.command(*command),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for each in namespaces
    ]
    answered = 0
    for output in [process.communicate()[0] for process in running]:
        count = re.search(r"([1-9]\d*) requests in", output)
        if not count or re.search("Socket errors|Non-2xx", output):
            raise LoadFailed(output)
        answered += int(count[1])
    return answered


def iperf3(
    guest: Namespace, host: str, port: int, seconds: int, download: bool
) -> int:
    """Run one stream, and return the bytes that arrived."""
    output = daemon.run(
        *guest.command("iperf3", "--json", "--client", host),
        *(f"--port={port}", f"--time={seconds}"),
        *(["--reverse"] if download else []),
    )
    report = json.loads(output)
    if "error" in report:
        raise LoadFailed(report["error"])
    return int(report["end"]["sum_received"]["bytes"])


def expect_caller(guest: Guest, port: int, expected: str) -> None:
    """Check that the backend behind a port learns who calls."""
    connection = guest.http(port)
    connection.request("GET", "/caller")
    seen = connection.getresponse().read().decode()
    connection.close()
    if seen != expected:
        raise LoadFailed(f"port {port}: the backend saw {seen!r}")
