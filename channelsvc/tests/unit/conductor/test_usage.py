"""Usage is counted once, from a meter's file to a rating service."""

import contextlib
import datetime
import errno
import gc
import io
import os
import pathlib
import random
import time
import tracemalloc

import fixtures
from oslo_messaging import transport

from channelsvc import audit
from channelsvc.agent.sync import usage_sender
from channelsvc.background import TryAgain
from channelsvc.cmd import agent_commands
from channelsvc.conductor.usage import UsageNotifier, UsageStore
from channelsvc.db.observed import usage
from channelsvc.db.tables.usage import usage_days, usage_files
from channelsvc.host import meter, pid_lock
from channelsvc.host.paths import Directory
from channelsvc.model.wire.usage import MAX_ENTRIES, UsageEntry, UsageReport
from channelsvc.relay.api import messages
from channelsvc.rpc import serialization
from channelsvc.rpc.conductor import Unavailable
from channelsvc.sandbox import waiting
from channelsvc.tests.unit.conductor import base

DAY = 24 * 3600
MONDAY, TUESDAY = "2026-01-05", "2026-01-06"


def report(size, file=1, day=MONDAY, final=False, projects=("alice",)):
    entries = [
        UsageEntry(channel_id="web", project_id=each, bytes_from_guests=size)
        for each in projects
    ]
    return UsageReport(
        host="node1",
        file_id=f"{file:032x}",
        date=datetime.date.fromisoformat(day),
        entries=entries,
        final=final,
    )


class UsageTestCase(base.DatabaseTestCase):
    def setUp(self):
        super().setUp()
        noon = datetime.datetime.fromisoformat(f"{MONDAY}T12:00Z")
        self.clock.now = noon.timestamp()
        self.store = UsageStore(self.database, 30, clock=self.clock)

    def totals(self):
        with self.database.reading() as connection:
            found = usage.find(connection, usage_days.select())
        return {
            (str(x.date), x.project_id): x.bytes_from_guests for x in found
        }


class StoreTest(UsageTestCase):
    """The database servers run this too."""

    def test_repeats_in_any_order_count_once_and_take_no_global_lock(self):
        reports = 2 * [
            report(size * 2**33, file, final=size == 5)
            for file in (1, 2)
            for size in range(1, 6)
        ]
        random.Random(1).shuffle(reports)
        sql = self.statements(lambda: list(map(self.store.add, reports)))
        self.assertEqual({(MONDAY, "alice"): 10 * 2**33}, self.totals())
        self.assertIn("usage_days", "".join(sql))
        self.assertNotIn("intent_lock", "".join(sql))

        self.store.add(report(7, file=3))
        sql = self.statements(lambda: self.store.add(report(7, file=3)))
        self.assertNotIn("usage_days", "".join(sql))
        self.assertNotIn("UPDATE usage_files", "".join(sql))

    def test_a_total_that_grows_while_it_is_sent_is_sent_again(self):
        self.store.add(report(1, projects=("alice", "bob", "carol")))
        with self.database.reading() as connection:
            first, *rest = usage.unsent(connection, None, 10)
            self.assertEqual(rest, usage.unsent(connection, first, 10))
        self.store.add(report(2, projects=("bob",)))
        self.database.write(lambda x: usage.mark_sent(x, [first, *rest]))
        with self.database.reading() as connection:
            (left,) = usage.unsent(connection, None, 10)
        self.assertEqual(("bob", 2), (left.project_id, left.bytes_from_guests))

        self.clock.now += 31 * DAY
        self.store.keep_unsent = True
        while self.store.step():
            pass
        self.assertEqual({(MONDAY, "bob"): 2}, self.totals())


class RetentionTest(UsageTestCase):
    def sweep(self, days):
        self.clock.now += days * DAY
        while self.store.step():
            pass

    def test_old_days_go_and_a_late_repeat_does_not_bring_them_back(self):
        self.store.add(report(1))
        self.store.add(report(2, file=2, day=TUESDAY))
        self.sweep(30)
        self.assertEqual(2, len(self.totals()))
        self.sweep(1)
        self.assertEqual({(TUESDAY, "alice"): 2}, self.totals())
        self.sweep(3)
        with self.database.reading() as connection:
            self.assertEqual(
                [], connection.execute(usage_files.select()).all()
            )
        self.store.add(report(1))
        self.assertEqual({}, self.totals())
        self.assertIn("retention_days", self.log.output)

    def test_zero_keeps_it_for_ever(self):
        self.store.retention_days = 0
        self.store.add(report(1))
        self.sweep(10_000)
        self.store.add(report(3))
        self.assertEqual({(MONDAY, "alice"): 3}, self.totals())


class NotificationTest(UsageTestCase):
    def test_a_mistyped_driver_does_not_pass_for_one_that_sends(self):
        self.useFixture(fixtures.FakeLogger("stevedore"))
        audit.Audit(self.conf)  # Registers the library's options.
        self.conf.set_override(
            "driver", ["messaging2"], "oslo_messaging_notifications"
        )
        self.assertFalse(audit.Audit(self.conf).enabled)

    def test_a_refused_notification_is_sent_again_with_the_days_total(self):
        sent, refusing = [], True

        def send(_, target, context, message, **options):
            if refusing:
                raise OSError("the broker refuses")
            sent.append((message["event_type"], message["payload"]))

        self.patch(transport.Transport, "_send_notification", send)
        self.useFixture(fixtures.FakeLogger("oslo_messaging"))
        self.assertFalse(audit.Audit(self.conf).enabled)
        self.conf.set_override(
            "driver", ["messagingv2"], "oslo_messaging_notifications"
        )
        trail = audit.Audit(self.conf)
        self.assertTrue(trail.enabled)
        notifier = UsageNotifier(self.database, trail, 1)
        projects = [f"p{number:03}" for number in range(120)]
        self.store.add(report(5, projects=projects))
        self.assertRaises(TryAgain, notifier.step)

        refusing = False
        self.assertTrue(notifier.step())
        self.store.add(report(8, projects=projects[:1]))
        for _ in range(3):
            self.assertFalse(notifier.step())
        self.assertEqual(
            [*projects, "p000"], [x["usage"]["project_id"] for _, x in sent]
        )
        total = {
            "project_id": "p000",
            "channel_id": "web",
            "date": MONDAY,
            "connections": 0,
            "bytes_from_guests": 8,
            "bytes_to_guests": 0,
        }
        payload = {"version": "1.0", "id": f"{MONDAY}_web_p000"}
        self.assertEqual(
            ("channel.usage.update", payload | {"usage": total}), sent[-1]
        )


class HostTest(UsageTestCase):
    """A meter's files, through the agent's sender, into the database."""

    def setUp(self):
        super().setUp()
        self.home = pathlib.Path(self.conf.state_path, "relay")
        self.home.mkdir()
        self.directory = self.home / meter.DIRECTORY
        self.meter = self.new_meter()
        self.calls, self.fault = [], None
        self.sender = self.new_sender()

    def new_meter(self):
        home = self.enterContext(contextlib.closing(Directory(str(self.home))))
        return meter.Meter(home, clock=self.clock)

    def new_sender(self, clock=time.time):
        return usage_sender.UsageSender(self.conf, self, lambda: 10, clock)

    def report_usage(self, sent):
        if self.fault == "down":
            raise Unavailable("no conductor answered")
        self.calls.append(sent)
        text = serialization.dump(sent)
        self.store.add(serialization.load(UsageReport, text))
        if self.fault == "answer lost":
            raise Unavailable("no conductor answered")

    def carry(self, size, *projects, network=""):
        self.meter.add(
            meter.Tally("web", each, network, bytes_from_guests=size)
            for each in projects or ["alice"]
        )
        self.meter._writer.join()

    def test_an_outage_across_midnight_keeps_each_days_bytes_apart(self):
        self.carry(1)
        self.sender.send()
        self.fault = "down"
        self.carry(10)
        self.sender.task.run_if_due()
        waiting.until(lambda: self.sender.delay, "the delay to show")
        self.clock.now += DAY / 2
        self.carry(100)
        self.meter = self.new_meter()  # The relay has crashed.
        self.carry(1000)
        self.fault = "answer lost"
        self.assertRaises(Unavailable, self.sender.send)
        self.fault = None
        for _ in range(2):
            self.new_sender().send()
        self.assertEqual(
            {(MONDAY, "alice"): 11, (TUESDAY, "alice"): 1100}, self.totals()
        )
        self.assertEqual(2, len(os.listdir(self.directory)))

        self.meter.close()
        self.sender.send()
        self.assertEqual(1, len(os.listdir(self.directory)))
        self.new_sender(lambda: time.time() + 3 * DAY).send()
        self.assertEqual([], os.listdir(self.directory))
        self.assertEqual(1111, sum(self.totals().values()))

    def test_only_what_has_changed_is_sent_and_in_parts(self):
        self.meter.add([])
        self.sender.send()
        self.assertEqual(([], []), (self.calls, os.listdir(self.directory)))
        projects = [f"p{number}" for number in range(MAX_ENTRIES + 1)]
        self.carry(1, *projects)
        self.sender.send()
        self.carry(1, "p7")
        for _ in range(2):
            self.sender.send()
        self.meter.close()
        self.sender.send()
        whole = [(MAX_ENTRIES, False), (1, False)]
        self.assertEqual(
            [*whole, (1, False), whole[0], (1, True)],
            [(len(each.entries), each.final) for each in self.calls],
        )
        self.assertEqual(len(projects) + 1, sum(self.totals().values()))

    def test_remembering_what_was_sent_takes_little_memory(self):
        self.carry(1, *(f"p{number}" for number in range(MAX_ENTRIES)))
        self.report_usage = lambda sent: self.calls.append(len(sent.entries))
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        self.sender.send()
        self.assertEqual([MAX_ENTRIES], self.calls)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        self.sender = None
        gc.collect()
        freed = held - tracemalloc.get_traced_memory()[0]
        self.assertLess(freed, 600 * MAX_ENTRIES)

    def test_a_clock_that_is_set_back_reopens_no_file(self):
        for step in 0, DAY, -DAY:
            self.clock.now += step
            self.carry(1)
            self.sender.send()
        self.assertEqual(
            {(MONDAY, "alice"): 2, (TUESDAY, "alice"): 1}, self.totals()
        )

    def test_what_the_disk_refuses_is_written_later(self):
        self.directory.rmdir()
        self.directory.touch()
        self.carry(1)
        self.clock.now += DAY
        self.carry(2)
        self.assertEqual(1, self.log.output.count("Keeping usage in memory"))
        self.directory.unlink()
        self.meter.close()
        self.sender.send()
        self.assertEqual(
            {(MONDAY, "alice"): 1, (TUESDAY, "alice"): 2}, self.totals()
        )

    def test_a_disk_that_is_full_for_days_loses_nothing(self):
        def refuse(file):
            raise OSError(errno.ENOSPC, "No space left on device")

        self.carry(1)
        with fixtures.MockPatchObject(self.meter, "_write", refuse):
            self.carry(10)
            self.clock.now += 3 * DAY
            self.carry(100)
            self.new_sender(lambda: time.time() + 3 * DAY).send()
        self.meter.close()
        self.sender.send()
        self.assertEqual(
            {(MONDAY, "alice"): 11, ("2026-01-08", "alice"): 100},
            self.totals(),
        )

    def test_a_bad_block_under_one_file_holds_up_no_other(self):
        def read(directory, name, read=usage_sender._read):
            if name == "0.json":
                raise OSError(errno.EIO, "Input/output error")
            return read(directory, name)

        self.patch(usage_sender, "_read", read)
        (self.directory / "0.json").touch()
        self.carry(1)
        self.assertRaises(OSError, self.sender.send)
        self.assertEqual({(MONDAY, "alice"): 1}, self.totals())

    def test_bad_files_are_left_alone_and_hold_up_no_other(self):
        self.carry(1)
        (good,) = self.directory.iterdir()
        forged = good.read_text().replace(good.stem, "f" * 32)
        (self.directory / "0link.json").symlink_to(self.write_file(forged))
        os.mkfifo(self.directory / "0fifo.json")
        for name, text in {
            "torn": forged[:40],
            "negative": forged.replace(":1,", ":-1,"),
            "huge": forged.replace(":1,", f":{2**63},"),
            "date": forged.replace(MONDAY, "Monday"),
            "id": forged.replace("f" * 32, "../relay"),
        }.items():
            (self.directory / f"0{name}.json").write_text(text)
        for _ in range(2):
            self.sender.send()
        self.assertEqual({(MONDAY, "alice"): 1}, self.totals())
        self.assertEqual(7, self.sender.unreadable)
        self.assertEqual(7, self.log.output.count("Cannot read usage file"))

    def test_a_retired_host_sends_what_is_left_or_says_that_it_cannot(self):
        self.patch(agent_commands.transport, "connect", lambda conf: None)
        self.patch(agent_commands, "ConductorClient", lambda _: self)
        self.carry(1)
        self.meter.close()
        self.fault = "down"
        error = self.assertRaises(
            SystemExit, agent_commands._send_usage, self.conf
        )
        self.assertIn("some usage is not reported", str(error))
        self.fault = None
        with open(self.home / messages.PID_FILE, "w") as pid_file:
            self.assertTrue(pid_lock.try_lock(pid_file.fileno()))
            error = self.assertRaises(
                SystemExit, agent_commands._send_usage, self.conf
            )
        self.assertIn("the relay is still running", str(error))
        with contextlib.redirect_stdout(io.StringIO()):
            self.assertEqual(0, agent_commands._send_usage(self.conf))
        self.assertEqual({(MONDAY, "alice"): 1}, self.totals())

    def test_with_no_project_in_the_plan_the_networks_owner_pays(self):
        self.carry(1, "", network=self.put(base.network()).id)
        self.carry(2, "", network=base.new_id())
        self.carry(4, "alice")
        self.sender.send()
        self.assertEqual(
            {(MONDAY, "alice"): 5, (MONDAY, "unknown"): 2}, self.totals()
        )
