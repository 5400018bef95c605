"""A guest with files of its own, for agents that expect a whole machine."""

from channelsvc.tests.jobs import base


class Machine:
    """What ``machine.sh`` makes of a guest's network namespace."""

    def __init__(self, guest, directory):
        self.guest = guest
        self.directory = directory
        directory.mkdir()

    def install(self, path, text, mode=0o644):
        """Add a file under /etc, /usr or /var, before the machine starts."""
        file = self.directory / "root" / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(mode)

    def command(self, *words, capabilities=()):
        """Return a command line that runs ``words`` as the first process."""
        kept = ("dac_override", *capabilities)
        return self.guest.command(
            *("unshare", "--mount", "--uts", "--ipc", "--pid", "--fork"),
            *("--kill-child", "--mount-proc"),
            *(base.SOURCE / "machine.sh", self.directory),
            "".join(f",+{name}" for name in kept),
            *(
                "env",
                "--ignore-environment",
                "HOME=/var/tmp",
                "TMPDIR=/var/tmp",
            ),
            f"PATH=/usr/local/bin:{base.OPENSTACK}:/usr/sbin:/usr/bin",
            *words,
        )
