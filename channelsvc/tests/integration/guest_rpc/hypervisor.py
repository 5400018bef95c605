"""Debian's libvirtd and QEMU, in a directory of their own."""

import contextlib
import os
import pathlib
import shlex
import signal
import sys
import uuid

import fixtures
import libvirt

import channelsvc
from channelsvc.tests import daemon

ROOT = pathlib.Path(channelsvc.__file__).parent.parent

_DOMAIN = """
<domain type="qemu">
  <name>{name}</name>
  <uuid>{id}</uuid>
  <memory unit="MiB">{memory}</memory>
  <os><type arch="x86_64" machine="pc">hvm</type>{boot}</os>
  <features><acpi/></features>
  <devices>
    <controller type="usb" model="none"/>
    <memballoon model="none"/>
    {devices}
  </devices>
</domain>
"""
_BOOT = """
<kernel>{kernel}</kernel>
<initrd>{initrd}</initrd>
<cmdline>console=ttyS0 quiet panic=-1</cmdline>
"""
_SHARE = """
<filesystem type="mount" accessmode="squash" multidevs="remap">
  <source dir="{path}"/><target dir="share{number}"/><readonly/>
</filesystem>
"""
_CONSOLE = '<serial type="file"><source path="{path}"/></serial>'
_CONTROLLER = '<controller type="virtio-serial"/>'


class Hypervisor(fixtures.Fixture):
    """A session daemon, which needs no accounts and no cgroups."""

    def _setUp(self):
        self.directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.console = self.directory / "console.log"
        sock = self.directory / "libvirt/libvirt-sock"
        self.uri = f"qemu+unix:///session?socket={sock}"
        settings = self.directory / "libvirt"
        settings.mkdir()
        # With a name and an id of its own, a domain can migrate to it.
        (settings / "libvirtd.conf").write_text(
            f'host_uuid = "{uuid.uuid4()}"\n'
        )
        (settings / "qemu.conf").write_text(
            'stdio_handler = "file"\nsecurity_driver = "none"\nmax_core = 0\n'
        )
        places = ("RUNTIME_DIR", "CONFIG_HOME", "CACHE_HOME")
        self.process = daemon.Daemon(
            "libvirtd",
            [
                *("unshare", "--uts", "sh", "-c"),
                f"echo h{uuid.uuid4().hex} >/proc/sys/kernel/hostname && "
                "exec unshare --map-user=65534 --map-group=65534 libvirtd",
            ],
            self.directory,
            {"HOME": str(self.directory)}
            | {f"XDG_{each}": str(self.directory) for each in places},
            sock.exists,
        )
        self.addCleanup(self._end)
        self.process.start()
        libvirt.registerErrorHandler(lambda *_: None, None)
        self.connection = libvirt.open(self.uri)

    def define(self, server_id, controller=True):
        """Define a domain with no network device and nothing to boot."""
        return self._define(server_id, 16, "", _CONTROLLER * controller)

    def define_guest(self, server_id, *command, directories=(), memory=384):
        """Define a domain with no network device, which runs a command."""
        wanted = {"/usr", str(ROOT), sys.prefix, sys.base_prefix}
        wanted.update(map(str, directories))
        shares = [
            path
            for path in sorted(wanted)
            if not any(path.startswith(f"{other}/") for other in wanted)
        ]
        initrd = self.directory / "initrd"
        daemon.run(
            ROOT / "tools/vm", "initrd", initrd, shlex.join(command), *shares
        )
        devices = [_CONTROLLER, _CONSOLE.format(path=self.console)]
        for number, path in enumerate(shares):
            devices.append(_SHARE.format(path=path, number=number))
        boot = _BOOT.format(kernel=ROOT / ".cache/vm/vmlinuz", initrd=initrd)
        return self._define(server_id, memory, boot, "".join(devices))

    def _define(self, server_id, memory, boot, devices):
        return self.connection.defineXML(
            _DOMAIN.format(
                name=server_id[:8],
                id=server_id,
                memory=memory,
                boot=boot,
                devices=devices,
            )
        )

    def _end(self):
        self.process.kill()
        # QEMU is made to outlive libvirtd.
        for file in self.directory.glob("libvirt/qemu/run/*.pid"):
            with contextlib.suppress(OSError, ValueError):
                pid = int(file.read_text())
                command = pathlib.Path(f"/proc/{pid}/cmdline").read_text()
                if str(self.directory) in command:
                    os.kill(pid, signal.SIGKILL)
