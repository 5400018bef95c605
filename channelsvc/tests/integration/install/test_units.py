"""The systemd units, as systemd itself reads them."""

import json
import pathlib
import subprocess
import sysconfig

from channelsvc.tests import base, systemd

CONFINED = ("api", "conductor", "proxy", "relay", "haproxy", "bridge")
PRIVILEGED = ("agent", "standalone")


def unit(part):
    return systemd.DIRECTORY / f"channelsvc-{part}.service"


def rows(name):
    lines = (systemd.DIRECTORY / name).read_text().splitlines()
    return [line.split() for line in lines if line and line[0] != "#"]


class UnitTest(base.SealedTestCase):
    def analyze(self, *arguments):
        """Run systemd-analyze with the commands where the guide puts them."""
        links = pathlib.Path(self.temp_dir())
        for script in pathlib.Path(sysconfig.get_path("scripts")).glob(
            "channelsvc-*"
        ):
            (links / script.name).write_bytes(script.read_bytes())
            (links / script.name).chmod(0o755)
        script = 'mount --bind "$0" /usr/local/bin; exec systemd-analyze "$@"'
        return subprocess.run(
            ["unshare", "--mount", "sh", "-ec", script, links, *arguments],
            capture_output=True,
            text=True,
        )

    def protections(self, part):
        done = self.analyze(
            "security", "--offline=true", "--json=short", unit(part)
        )
        return {
            row["json_field"]: row["set"] for row in json.loads(done.stdout)
        }

    def test_systemd_accepts_every_unit(self):
        units = sorted(systemd.DIRECTORY.glob("*.service"))
        self.assertEqual(sorted(map(unit, CONFINED + PRIVILEGED)), units)
        done = self.analyze("verify", *units)
        # An unknown key is only a warning, so look at what it says too.
        self.assertNotIn("channelsvc", done.stderr)
        self.assertEqual(0, done.returncode, done.stderr)

    def test_systemd_watches_what_the_agent_does_not(self):
        for part in "api", "conductor", "proxy", *PRIVILEGED:
            settings = systemd.service_settings(part)
            self.assertEqual("25", settings.get("WatchdogSec"), part)
            self.assertEqual("SIGKILL", settings.get("WatchdogSignal"), part)

    def test_only_the_agent_has_privileges(self):
        for part in CONFINED:
            found = self.protections(part)
            for name, protected in found.items():
                if name.startswith(("CapabilityBoundingSet", "UserOrDynamic")):
                    self.assertTrue(protected, f"{part}: {name}")
            self.assertTrue(found["ProtectSystem"], part)

    def test_the_agent_shares_the_hosts_mounts(self):
        for part in PRIVILEGED:
            settings = systemd.service_settings(part)
            settings.pop("LogsDirectory", None)  # It only makes one.
            self.assertEqual(
                [],
                [
                    name
                    for name in settings
                    if name.startswith(("Private", "Protect", "Mount", "Proc"))
                    or name.endswith(("Paths", "Directory", "FileSystem"))
                ],
            )
            self.assertNotIn("RestrictNamespaces", settings)

    def test_haproxy_starts_after_the_agent_has_configured_it(self):
        [after] = (
            line.removeprefix("After=").split()
            for line in unit("haproxy").read_text().splitlines()
            if line.startswith("After=")
        )
        self.assertIn(unit("agent").name, after)

    def test_each_part_that_keeps_state_can_write_it(self):
        for part in set(CONFINED) - {"api", "proxy"}:
            self.assertEqual(
                f"/var/lib/channelsvc/{part}",
                systemd.service_settings(part).get("ReadWritePaths"),
            )

    def test_users_and_writable_paths_are_provided(self):
        root = self.temp_dir()
        pathlib.Path(root, "etc").mkdir()
        made = subprocess.run(
            [
                *("systemd-sysusers", "--dry-run", f"--root={root}"),
                systemd.DIRECTORY / "sysusers.conf",
            ],
            capture_output=True,
            text=True,
            check=True,
        ).stderr
        owners = {row[1]: row[3].lstrip(":") for row in rows("tmpfiles.conf")}
        for part in CONFINED:
            settings = systemd.service_settings(part)
            self.assertIn(f"Creating user '{settings['User']}'", made)
            for path in settings.get("ReadWritePaths", "").split():
                self.assertEqual(settings["User"], owners[path])
