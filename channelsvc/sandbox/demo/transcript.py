"""Showing a demo: each step with its real output, and each claim checked."""

from collections.abc import Callable, Mapping
import contextlib
import dataclasses
import json
import shlex
import socket
import subprocess
import textwrap
from typing import Any

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox.topology import Guest

#: Runs ``openstack`` as the user named by its first argument.
Client = Callable[..., subprocess.CompletedProcess[str]]


class StepFailed(Exception):
    """The service did not do what the demo says that it does."""


@dataclasses.dataclass(frozen=True)
class Tenant:
    """A user with one network and one guest on it."""

    user: str
    project_id: str
    network_name: str
    network_id: str
    guest: Guest
    #: The guest's, where there is a Neutron.
    security_group: str | None = None


class Transcript:
    """Runs commands and guests' requests, and prints each with its result."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._steps = 0

    def step(self, title: str) -> None:
        self._steps += 1
        print(f"\n== {self._steps}. {title}", flush=True)

    def show(self, action: str, output: str = "") -> None:
        print(f"\n{action}", flush=True)
        if output.strip():
            print(textwrap.indent(output.rstrip(), "    "), flush=True)

    def expect(
        self, seen: Mapping[str, object], wanted: Mapping[str, object]
    ) -> None:
        for name, value in wanted.items():
            if seen.get(name) != value:
                raise StepFailed(
                    f"{name} is {seen.get(name)!r} instead of {value!r}"
                )

    def openstack(self, user: str, command: str) -> str:
        """Run ``openstack COMMAND``, which must succeed."""
        done = self._client(user, *shlex.split(command))
        self.show(f"{user}$ openstack {command}", done.stdout + done.stderr)
        if done.returncode:
            raise StepFailed(f"openstack exited with status {done.returncode}")
        return done.stdout

    def forbidden(self, user: str, command: str) -> None:
        """Run ``openstack COMMAND``, which must be refused with a 403."""
        done = self._client(user, *shlex.split(command))
        self.show(f"{user}$ openstack {command}", done.stdout + done.stderr)
        if not done.returncode or "HTTP 403" not in done.stderr:
            raise StepFailed(f"{user} was not refused")

    def get(
        self, guest: Guest, port: int, headers: Mapping[str, str]
    ) -> dict[str, Any]:
        """Make a guest fetch a page from the sample HTTP backend."""
        with contextlib.closing(guest.http(port)) as connection:
            connection.request("GET", "/", headers=headers)
            response = connection.getresponse()
            body = response.read().decode()
        sent = "".join(f", with {k}: {v}" for k, v in headers.items())
        self.show(
            f"{guest.name} gets http://{LINK_LOCAL_IPV4}:{port}/{sent}",
            f"{response.status} {response.reason}\n{body}",
        )
        self.expect({"status": response.status}, {"status": 200})
        return dict(json.loads(body))

    def say(
        self, guest: Guest, connection: socket.socket, line: str
    ) -> dict[str, Any]:
        """Make a guest send a line to a sample TCP or UDP backend."""
        scheme = "tcp" if connection.type == socket.SOCK_STREAM else "udp"
        host, port = connection.getpeername()[:2]
        connection.sendall(f"{line}\n".encode())
        with connection.makefile("rb") as stream:
            reply = stream.readline()
        if not reply:
            raise StepFailed(f"the connection to port {port} was closed")
        answer = dict(json.loads(reply))
        self.show(
            f"{guest.name} says {line!r} to {scheme}://{host}:{port}",
            json.dumps(answer, indent=2),
        )
        self.expect(answer, {"said": line})
        return answer

    def refused(self, guest: Guest, port: int) -> None:
        """Make a guest dial a port that must be closed to it."""
        try:
            guest.connect(port).close()
        except ConnectionRefusedError as error:
            action = f"{guest.name} dials {LINK_LOCAL_IPV4}:{port}"
            self.show(action, str(error.strerror))
        else:
            raise StepFailed(f"{guest.name} could connect to port {port}")

    def cut_off(self, guest: Guest, connection: socket.socket) -> None:
        """Watch a guest's open connection end."""
        try:
            if data := connection.recv(100):
                raise StepFailed(f"{guest.name} was sent {data!r}")
            outcome = "End of file"
        except ConnectionResetError as error:
            outcome = str(error.strerror)
        self.show(f"{guest.name} reads from its open connection", outcome)
