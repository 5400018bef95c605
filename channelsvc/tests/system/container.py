"""A real systemd in a throw-away container, as a fixture.

::

    box = self.useFixture(container.Container())
    box.run("systemctl start some-unit")
    box.path("/etc/hosts").read_text()

The container borrows this machine's /usr, read-only. Its /etc and /var start
empty. It shares the test's sealed network and named namespaces, so servers,
guests and backends are made by the test as usual, and "controller" is
127.0.0.1. It needs root, a merged /usr, cgroup v2 and systemd-container; the
machine itself need not run systemd.
"""

import os
import pathlib
import secrets
import shutil
import subprocess

import fixtures
import psutil
from testtools import content

from channelsvc.host import netns
from channelsvc.sandbox import seal, topology, waiting
from channelsvc.tests import daemon

HOSTNAME = "box"

_ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/sbin:/usr/bin",
    "HOME": "/root",
    "LANG": "C.UTF-8",
}

# nspawn always calls its cgroups "payload" and "supervisor", so it starts in
# a cgroup of its own. It is shown only cgroup v2, and so leaves v1 alone.
_LAUNCH = """
echo $$ >"$1/cgroup.procs"
mount --bind "$2" /sys/fs/cgroup
shift 2
exec "$@"
"""


class CommandError(Exception):
    """A command in the container failed."""


class Container(fixtures.Fixture):
    """A booted host, on which no service is enabled yet.

    :param shared: directories of this machine that it sees read-only, at the
        same paths.
    """

    def __init__(self, *shared):
        super().__init__()
        self._shared = shared
        self._last_journal = None

    def _setUp(self):
        seal.require()
        directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        root = directory / "root"
        _make_root(root)
        _share_namespace_names()
        hierarchy, self.cgroup = _make_cgroup(f"box-{secrets.token_hex(4)}")
        self._nspawn = daemon.Daemon(
            "nspawn",
            [
                *("setpriv", "--pdeathsig=KILL"),
                *("unshare", "--mount", "--propagation=slave"),
                *("sh", "-ec", _LAUNCH, "-", self.cgroup, hierarchy),
                *self._nspawn_command(root),
            ],
            directory,
            {
                "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1",
                "SYSTEMD_NSPAWN_API_VFS_WRITABLE": "network",
            },
            ready=self._booted,
        )
        self.addCleanup(self._destroy)
        self._nspawn.start()
        self.addCleanup(self._keep_journal)
        self.addDetail(
            "journal", content.Content(content.UTF8_TEXT, self._recent_journal)
        )

    def _nspawn_command(self, root):
        return [
            *("systemd-nspawn", "--boot", f"--directory={root}"),
            f"--machine={self.cgroup.name}",
            *(f"--hostname={HOSTNAME}", "--register=no", "--keep-unit"),
            *("--link-journal=no", "--resolv-conf=off", "--timezone=off"),
            *("--console=read-only", "--capability=CAP_NET_ADMIN"),
            f"--network-namespace-path=/proc/{os.getpid()}/ns/net",
            f"--bind={netns.DIRECTORY}",
            *(f"--bind-ro={path}" for path in ("/usr", *self._shared)),
            "--tmpfs=/usr/local/bin:mode=755",
            "systemd.unit=box.target",
        ]

    def _booted(self):
        scope = self.cgroup / "payload/init.scope/cgroup.procs"
        pids = scope.read_text().split()
        if not pids:
            return False
        self._init = min(map(int, pids))
        return self.attempt("systemctl is-active box.target").returncode == 0

    def _recent_journal(self):
        """Return its end, without the API's line for each request."""
        lines = (self._last_journal or self.journal()).splitlines(True)
        return [x.encode() for x in lines if ".request_log " not in x][-120:]

    def _keep_journal(self):
        self._last_journal = self.journal()

    def _destroy(self):
        (self.cgroup / "cgroup.kill").write_text("1")
        waiting.until(
            lambda: (
                "populated 0" in (self.cgroup / "cgroup.events").read_text()
            ),
            "the container's processes to end",
            daemon.PATIENCE,
        )
        self._nspawn.kill()
        for directory, _, _ in os.walk(self.cgroup, topdown=False):
            os.rmdir(directory)

    def attempt(self, script, **environment):
        """Run a shell script as root; stdout has its errors too."""
        return subprocess.run(
            [
                shutil.which("nsenter"),
                *(f"--target={self._init}", "--all", "--root", "--wd"),
                *("bash", "-eo", "pipefail", "-c", script),
            ],
            env=_ENVIRONMENT | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, script, **environment):
        """Run a shell script that must succeed, and return its output."""
        done = self.attempt(script, **environment)
        if done.returncode:
            raise CommandError(
                f"{script}\nexited with {done.returncode}:\n"
                f"{done.stdout[-4000:]}"
            )
        return done.stdout

    def path(self, path):
        """Return where the test finds a file of the container."""
        return pathlib.Path(f"/proc/{self._init}/root{path}")

    def show(self, unit, name):
        """Return a property of a unit, such as MainPID or ActiveState."""
        return self.run(f"systemctl show -P {name} {unit}").strip()

    def journal(self, *options):
        return self.run(f"journalctl --no-pager {' '.join(options)}")


def _make_root(root):
    for name in (
        "usr",
        "root",
        "opt",
        "etc/systemd/system",
        "etc/logrotate.d",
        "etc/sysusers.d",
        "etc/tmpfiles.d",
        "var/tmp",
        "var/lib/logrotate",
    ):
        (root / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    etc = root / "etc"
    shutil.copy("/etc/os-release", etc)
    shutil.copytree("/etc/alternatives", etc / "alternatives", symlinks=True)
    (etc / "hosts").write_text(f"127.0.0.1 localhost {HOSTNAME} controller\n")
    # Without one it is a first boot, which enables every unit.
    (etc / "machine-id").write_text(daemon.run("systemd-id128", "new"))
    (etc / "systemd/system/box.target").write_text(
        "[Unit]\nWants=basic.target dbus.socket\nAfter=basic.target\n"
    )
    daemon.run(
        *("systemd-sysusers", f"--root={root}"),
        *pathlib.Path("/usr/lib/sysusers.d").glob("*.conf"),
    )


def _share_namespace_names():
    """Have ``ip`` make its directory a mount that passes new mounts on."""
    namespace = topology.Namespace("first")
    namespace.create()
    namespace.delete()


def _make_cgroup(name):
    """Make a cgroup below this process's; return the hierarchy and it."""
    hierarchy = next(
        pathlib.Path(mount.mountpoint)
        for mount in psutil.disk_partitions(all=True)
        if mount.fstype == "cgroup2"
    )
    lines = pathlib.Path("/proc/self/cgroup").read_text().splitlines()
    [own] = (line[4:] for line in lines if line.startswith("0::/"))
    cgroup = hierarchy / own / name
    cgroup.mkdir()
    return hierarchy, cgroup
