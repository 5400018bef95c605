"""Who can read a SQLite database, which holds every project's channels."""

import contextlib
import os
import pathlib
import sqlite3
import stat

from channelsvc.db import migration
from channelsvc.tests import base


class ModeTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.addCleanup(os.umask, os.umask(0o022))
        self.file = pathlib.Path(self.temp_dir(), "channelsvc.sqlite")

    def sync(self, url=None):
        url = url or f"sqlite:///{self.file}"
        migration.sync(self.make_conf(database={"connection": url}))

    def start_writing(self):
        """Keep a transaction's files in being, as a running service does."""
        connection = self.enterContext(
            contextlib.closing(sqlite3.connect(self.file))
        )
        with connection:
            connection.execute("UPDATE intent_lock SET turn = turn + 1")

    def modes(self):
        return {
            path.name.removeprefix(self.file.name): stat.S_IMODE(
                path.stat().st_mode
            )
            for path in self.file.parent.iterdir()
        }

    def test_new_files_are_private(self):
        self.sync()
        self.start_writing()
        self.assertEqual(
            {"": 0o600, "-wal": 0o600, "-shm": 0o600}, self.modes()
        )
        self.assertEqual(0o022, os.umask(0o022))

    def test_public_files_become_private_however_they_are_named(self):
        self.sync()
        self.start_writing()
        pathlib.Path(f"{self.file}-journal").touch()
        link = pathlib.Path(self.temp_dir(), "link")
        link.symlink_to(self.file)
        for name in self.file, link, f"file:{self.file}?uri=true":
            for path in self.file.parent.iterdir():
                path.chmod(0o644)
            self.sync(f"sqlite:///{name}")
            self.assertEqual(
                dict.fromkeys(["", "-wal", "-shm", "-journal"], 0o600),
                self.modes(),
            )

    def test_a_group_that_the_operator_admitted_stays(self):
        self.sync()
        self.file.chmod(0o640)
        self.sync()
        self.assertEqual({"": 0o640}, self.modes())
