"""Running a unit from etc/systemd without systemd.

The command, user, directory, capabilities and readiness protocol are the
unit's own. Its mount and system call restrictions are not applied.
"""

import contextlib
import os
import shlex
import socket
import subprocess

from channelsvc.tests import daemon, systemd
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.machines import hosts

_MAIN = b"MAINPID="


def confinement(part: str) -> list[str]:
    """Return the words that give a command the privileges of a unit."""
    settings = systemd.service_settings(part)
    user = settings.get("User", "root")
    kept = settings["CapabilityBoundingSet"].lower().replace("cap_", "+")
    return [
        *("env", f"--chdir={settings.get('WorkingDirectory', '/')}"),
        *("setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"),
        f"--bounding-set={','.join(['-all', *kept.split()])}",
        *("--inh-caps=-all", "--no-new-privs"),
    ]


class Unit(daemon.Daemon):
    """A unit on one host, which is ready when it says so."""

    def __init__(self, part: str, host: hosts.Host) -> None:
        def describe(setting: str) -> daemon.Daemon:
            return host.service(
                f"channelsvc-{part}",
                *confinement(part),
                *shlex.split(systemd.service_settings(part)[setting]),
            )

        self._describe = describe
        described = describe("ExecStart")
        self._address = layout.STATE / f"tmp/{described.name}.notify"
        self._notifications: socket.socket | None = None
        super().__init__(
            described.name,
            described.command,
            described.directory,
            {"NOTIFY_SOCKET": str(self._address)},
            self._said_ready,
        )

    def launch(self) -> None:
        if self.pid:
            return
        self._notifications = self._listen()
        self._notifications.setblocking(False)
        super().launch()

    def reload(self) -> None:
        """Run ExecReload, and follow the main process that it leaves."""
        with self._listen() as notifications, self.log.open("a") as log:
            notifications.settimeout(daemon.PATIENCE)
            subprocess.run(
                self._describe("ExecReload").command,
                env={**os.environ, **self.environment},
                stdout=log,
                stderr=log,
                check=True,
            )
            while not (said := notifications.recv(4096)).startswith(_MAIN):
                pass
        self._follow(int(said.removeprefix(_MAIN)))

    def _listen(self) -> socket.socket:
        self._address.unlink(missing_ok=True)
        notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        notifications.bind(str(self._address))
        self._address.chmod(0o666)
        return notifications

    def _said_ready(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            while self._notifications:
                if b"READY=1" in self._notifications.recv(4096):
                    self._notifications.close()
                    self._notifications = None
        return not self._notifications
