"""The namespaces that hold a cloud, seen from outside.

The cloud has no link to the machine's network. When its first process ends,
the kernel ends all the others, so nothing is left behind.
"""

from collections.abc import Sequence
import os
import pathlib
import shutil
import stat
import subprocess
import sys

from channelsvc.tests import daemon
from channelsvc.tests.cloud.lab import cache, layout, releases

_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_INIT = f"""
mount -t tmpfs -o mode=755 run /run
# oslo.messaging's queue manager keeps a counter for each process name here.
mount -t tmpfs shm /dev/shm
mkdir {layout.STATE} /run/lock /run/netns /run/openvswitch /run/ovn
mount --bind "$1" {layout.STATE}
# What is changed in here must not reach the machine's own directories.
cover() {{
    layers=/run/overlay$1
    mkdir -p "$layers/upper" "$layers/work"
    mount -t overlay overlay "$1" \\
        -o "lowerdir=$1,upperdir=$layers/upper,workdir=$layers/work"
}}
cover /etc
cover /var/lib
# The units' users must reach the checkout, even in a private directory.
if (($# > 2)); then
    cover "$3"
    chmod o+rx "${{@:3}}"
fi
mkdir -p /etc/channelsvc /var/lib/channelsvc
cp --remove-destination {layout.ETC}/hosts /etc/hosts
touch {layout.STATE}/namespaces-made
sleep "$2" & wait
"""


def _closed_directories() -> list[pathlib.Path]:
    """Return those on the way to the checkout that others cannot enter."""
    way = [*reversed(layout.CHECKOUT.parents), layout.CHECKOUT]
    return [path for path in way if not path.stat().st_mode & stat.S_IXOTH]


class CloudError(Exception):
    """The state directory does not hold what the command needs."""


class Namespaces:
    """One cloud, named by the directory of its state."""

    def __init__(self, state: pathlib.Path) -> None:
        self.state = state.resolve()

    def _init(self, lifetime: int = 0) -> daemon.Daemon:
        return daemon.Daemon(
            "init",
            [
                *("unshare", "--net", "--mount", "--uts", "--ipc", "--pid"),
                *("--fork", "--kill-child", "--mount-proc"),
                *("bash", "-ec", _INIT, "init", self.state, str(lifetime)),
                *_closed_directories(),
            ],
            self.state / "log",
            ready=(self.state / "namespaces-made").exists,
        )

    def create(
        self, backend: str, release: releases.Release, lifetime: int
    ) -> None:
        """Make empty namespaces that end by themselves after `lifetime`."""
        if self._init().pid:
            raise CloudError(f"a cloud is running in {self.state}: run down")
        if (self.state / "backend").exists():
            shutil.rmtree(self.state)
        elif self.state.exists() and any(self.state.iterdir()):
            raise CloudError(f"{self.state} holds other files: name another")
        self.state.mkdir(parents=True, exist_ok=True)
        (self.state / "backend").write_text(backend)
        (self.state / "openstack-release").write_text(release.name)
        self._copy_settings(release)
        self._link_programs(release)
        (self.state / "tmp").mkdir()
        (self.state / "tmp").chmod(0o1777)
        self.state.chmod(0o755)
        self._init(lifetime).start()

    def _copy_settings(self, release: releases.Release) -> None:
        etc = self.state / "etc"
        shutil.copytree(layout.SOURCE / "etc", etc)
        shutil.copytree(layout.GUIDE_FILES, etc / "guide")
        for name in ("keystone", "neutron", "nova", "placement"):
            with (etc / f"{name}.conf").open("a") as file:
                file.write(release.settings)

    def _link_programs(self, release: releases.Release) -> None:
        service = cache.service_virtualenv(release)
        for programs, virtualenv in {
            layout.BIN: cache.openstack_virtualenv(release),
            layout.SERVICE_BIN: service,
            layout.HORIZON_BIN: cache.horizon_virtualenv(release),
        }.items():
            (self.state / programs.parent.name).symlink_to(virtualenv)
        commands = self.state / layout.COMMANDS.name
        commands.mkdir()
        for pattern in ("bin/channelsvc-*", "bin/openstack"):
            for program in service.glob(pattern):
                (commands / program.name).symlink_to(program)

    def destroy(self) -> None:
        """End every process. The logs stay until the next boot."""
        self._init().kill()

    def run(self, command: Sequence[str], pass_fds: Sequence[int] = ()) -> int:
        """Run a command inside, from the checkout, in a clean environment."""
        pid = self._init().pid
        if not pid:
            raise CloudError(f"no cloud is running in {self.state}: run up")
        scripts = pathlib.Path(sys.executable).parent
        environment = {
            "PATH": f"{layout.COMMANDS}:{scripts}:{_SYSTEM_PATH}",
            "HOME": str(layout.STATE),
            "LANG": "C.UTF-8",
            "TMPDIR": str(layout.STATE / "tmp"),
            # Lets channelsvc.sandbox make namespaces in here.
            "CHANNELSVC_SEALED": os.readlink(f"/proc/{pid}/ns/net"),
        }
        entry = [
            *("nsenter", f"--target={pid}", "--net", "--mount", "--uts"),
            *("--ipc", f"--pid=/proc/{pid}/ns/pid_for_children"),
            f"--wdns={layout.CHECKOUT}",
        ]
        return subprocess.call(
            [*entry, *command], env=environment, pass_fds=pass_fds
        )
