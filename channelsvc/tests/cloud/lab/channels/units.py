"""Running a unit from etc/systemd without systemd.

The command, user, directory, capabilities and readiness protocol are the
unit's own. Its mount and system call restrictions are not applied.
"""

import contextlib
import shlex
import socket

from channelsvc.tests import daemon, systemd
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.machines import hosts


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
        described = host.service(
            f"channelsvc-{part}",
            *confinement(part),
            *shlex.split(systemd.service_settings(part)["ExecStart"]),
        )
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
        self._address.unlink(missing_ok=True)
        self._notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._notifications.bind(str(self._address))
        self._notifications.setblocking(False)
        self._address.chmod(0o666)
        super().launch()

    def _said_ready(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            while self._notifications:
                if b"READY=1" in self._notifications.recv(4096):
                    self._notifications.close()
                    self._notifications = None
        return not self._notifications
