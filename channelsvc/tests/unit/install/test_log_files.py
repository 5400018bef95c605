"""The guide's drop-in for log files, beside the units and the other pages."""

import configparser
import fnmatch
import pathlib

from channelsvc.tests import base, manual, systemd


class LogFilesTest(base.TestCase):
    def directories(self):
        """Return where the drop-in has each unit log, which it must make."""
        [block] = (
            block
            for block in manual.blocks("install/cloud.rst", "ini")
            if "LogsDirectory" in block
        )
        drop_in = configparser.RawConfigParser()
        drop_in.read_string(block)
        made = f"%L/{drop_in['Service']['LogsDirectory']}"
        self.assertEqual(
            f"OS_DEFAULT__LOG_DIR={made}", drop_in["Service"]["Environment"]
        )
        made = made.replace("%L", "/var/log")
        return [
            pathlib.Path(made.replace("%N", f"channelsvc-{part}"))
            for part in ("api", "conductor", "bridge")
        ]

    def test_no_unit_takes_over_the_directory_of_another(self):
        # systemd gives a unit's user the directory and all that is in it.
        relays = systemd.service_settings("relay")["LogsDirectory"]
        tops = {each.parts[3] for each in self.directories()}
        self.assertEqual(3, len(tops - {relays}))

    def test_the_logs_are_rotated_and_uninstalled(self):
        rule = (manual.CHECKOUT / "etc/logrotate/channelsvc").read_text()
        rotated = [word for word in rule.split() if word.startswith("/var/")]
        removed = [
            word
            for block in manual.blocks("install/uninstall.rst", "shell")
            for line in block.splitlines()
            if line.startswith("rm -rf ")
            for word in line.split()
        ]
        for directory in self.directories():
            log = directory / f"{directory.name}.log"
            self.assertTrue(any(map(log.match, rotated)), log)
            self.assertTrue(
                any(fnmatch.fnmatch(directory, each) for each in removed),
                directory,
            )
