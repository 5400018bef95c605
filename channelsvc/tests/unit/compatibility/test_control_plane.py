"""Today's API and conductor, on each release's database and keys."""

import contextlib
import json
import pathlib
import sqlite3

from channelsvc.tests import base
from channelsvc.tests.compatibility import (
    comparison,
    freeze,
    internals,
    names,
    transcript,
)
from channelsvc.tests.compatibility.control_plane import ControlPlane
from channelsvc.tests.compatibility.releases import LATEST, RELEASES
from channelsvc.tests.unit.compatibility.test_names import missing


def row_counts(connection):
    query = "SELECT name FROM sqlite_master WHERE type = 'table'"
    return {
        name: connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0]
        for (name,) in connection.execute(query).fetchall()
    }


def stored_fields(samples):
    """Return the path and type of each JSON value in a database or a plan."""
    found = {}
    with contextlib.closing(sqlite3.connect(":memory:")) as sql:
        sql.row_factory = sqlite3.Row
        sql.executescript((samples / "database.sql").read_text())
        for table in row_counts(sql):
            for row in sql.execute(f"SELECT * FROM {table}"):
                for column, value in dict(row).items():
                    if str(value).startswith("{"):
                        where = f"{table}.{column}"
                        found |= comparison.shape(json.loads(value), where)
    for line in (samples / "plan.jsonl").read_text().splitlines():
        found |= comparison.shape(json.loads(line), "plan.jsonl")
    return found.items()


class RollingUpgradeTest(base.TestCase):
    TIMEOUT = 600

    def test_the_same_objects_are_stored_with_no_new_field(self):
        """A process of the latest release would refuse one that had any."""
        today = pathlib.Path(self.temp_dir(), "samples")
        freeze.main(today)
        written = stored_fields(today)
        self.assertIn(("channels.settings.backends[].host", "str"), written)
        self.assertEqual(set(), written - stored_fields(LATEST.samples))


class ControlPlaneTest(base.TestCase):
    def replay(self, take, steps):
        found = []
        for step in steps:
            name = step.get("request") or step["call"]
            answer = take(step)
            found += comparison.losses(step["answer"], answer, f"{name}: $")
            if name == "get_plan":
                # An agent refuses a plan with a field that it does not know.
                found += comparison.losses(answer, step["answer"], "new: $")
        self.assertEqual([], found)

    def test_answers_notifications_and_hints_are_as_released(self):
        for release in RELEASES:
            script = release.read_json("transcript.json")
            with ControlPlane(release.samples) as service:
                service.agent.probe_answer = script["probe"]
                player = transcript.Player(service)
                self.replay(player.read, script["reads"])
                self.replay(player.write, script["writes"])
                sent = player.notifications()
                hint = player.hint()
                today = {"notifications": sent, "hint": comparison.shape(hint)}
                released = {key: script[key] for key in today}
                self.assertEqual([], comparison.losses(released, today))

    def test_routes_fields_and_metrics_are_still_there(self):
        service = self.useFixture(ControlPlane(LATEST.samples))
        document = service.request("GET", "/v1/openapi.json").json()
        self.assertEqual([], missing("routes", names.routes(document)))
        service.request("GET", "/v1/channels")
        series = names.metrics(service.metrics())
        self.assertEqual([], missing("api-metrics", series))

    def test_each_sample_database_has_a_row_in_every_table(self):
        for release in RELEASES:
            with contextlib.closing(sqlite3.connect(":memory:")) as sql:
                sql.executescript(
                    (release.samples / "database.sql").read_text()
                )
                counts = row_counts(sql)
            self.assertIn("channels", counts)
            self.assertEqual([], [k for k, rows in counts.items() if not rows])

    def test_rpc_payloads_are_read_whole_and_written_the_same(self):
        for release in RELEASES:
            for role, texts in release.read_json("rpc-payloads.json").items():
                for text in texts:
                    read = internals.PAYLOADS[role].model_validate_json(text)
                    written = json.loads(internals.write_payload(read))
                    self.assertEqual(json.loads(text), written, role)
