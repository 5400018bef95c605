"""A disk that is full or read-only, and a saved plan that is outdated."""

import contextlib
import errno
import pathlib
import signal

from channelsvc.agent.spawn import processes
from channelsvc.model.intent.http import HttpSettings
from channelsvc.sandbox import waiting
from channelsvc.tests import daemon
from channelsvc.tests.functional.agent import harness


class DiskTest(harness.AgentTestCase):
    def setUp(self):
        super().setUp()
        self.state = pathlib.Path(self.conf.state_path)
        self.mount("-t", "tmpfs", "-osize=2m,mode=711", "disk", self.state)
        self.addCleanup(processes.stop_spawned, self.conf.state_path)
        self.network = self.make_network()
        self.guest = self.network.add_guest("10.0.0.10")
        self.start_agent()

    def mount(self, *arguments):
        """Mount something, and return what unmounts it."""
        undo = contextlib.ExitStack()
        daemon.run("mount", *map(str, arguments))
        undo.callback(daemon.run, "umount", "--lazy", str(arguments[-1]))
        self.addCleanup(undo.close)
        return undo.close

    def fill(self):
        with open(self.state / "filler", "ab", buffering=0) as filler:
            error = self.assertRaises(
                OSError,
                lambda: [filler.write(bytes(4096)) for _ in range(999)],
            )
        self.assertEqual(errno.ENOSPC, error.errno)

    def make_read_only(self, directory):
        return self.mount("--bind", "-oro", directory, directory)

    def await_status(self, status, port):
        waiting.until(lambda: self.get(self.guest, port) == status, "HTTP")

    def check_only_the_edited_channel_is_closed(self, break_disk):
        edited = self.channel("http", 8082)
        closed = self.bind(edited, self.network)
        kept = self.bind(self.channel("http", 8083), self.network)
        self.await_saved(kept.id)
        mend = break_disk()
        http = HttpSettings(allow=[{"path_prefix": "/only"}])
        kind = edited.kind.model_copy(update={"http": http})
        self.conductor.channels[edited.id] = edited.model_copy(
            update={"revision": 2, "kind": kind}
        )
        self.describe(self.network)

        for restarted in False, True:
            if restarted:
                self.agent.stop()
                self.conductor.reports = {}
                break_disk()
                self.start_agent()
            report = self.await_state(closed, "failed")
            self.assertEqual("cannot_write", report.cause)
            self.assertRaises(ConnectionRefusedError, self.get, self.guest)
            self.await_state(kept)
            self.network.delete_site()
            self.network.create_site()
            self.await_status(200, 8083)
        return closed, mend

    def test_a_full_disk(self):
        def fill():
            # A plan that cannot be saved is removed, which would make room.
            with contextlib.suppress(FileExistsError, FileNotFoundError):
                (self.state / "held").hardlink_to(self.saved_plan())
            self.fill()
            return (self.state / "filler").unlink

        closed, mend = self.check_only_the_edited_channel_is_closed(fill)
        for name in "relay", "haproxy":
            process = self.process(name)
            before = process.pid
            fill()
            process.signal(signal.SIGKILL)
            waiting.until(
                lambda p=process, b=before: p.pid not in (None, b), name
            )
            self.await_status(200, 8083)
        self.assertRaises(ConnectionRefusedError, self.get, self.guest)
        mend()
        self.await_state(closed)
        self.assertEqual(403, self.get(self.guest))

    def test_a_read_only_disk(self):
        self.check_only_the_edited_channel_is_closed(
            lambda: self.make_read_only(self.state)
        )

    def test_an_outdated_plan_reopens_no_port_of_a_kept_binding(self):
        channel = self.channel()
        channels = self.conductor.channels
        channels[channel.id] = channel.model_copy(
            update={"ports": [1688, 1689]}
        )
        self.await_saved(self.bind(channel, self.network).id)
        mend = self.make_read_only(self.state / "agent")
        channels[channel.id] = channel.model_copy(update={"revision": 2})
        self.describe(self.network)
        self.await_refused(self.guest, 1689)
        self.conductor.up = False
        self.agent.stop()
        mend()

        self.network.delete_site()
        self.network.create_site()
        self.start_agent()
        self.await_served(self.guest)
        self.agent.stop()  # It ends the pass that is under way.
        self.assertRaises(ConnectionRefusedError, self.guest.connect, 1689)

    def test_an_outdated_plan_reopens_nothing(self):
        binding = self.bind(self.channel(), self.network)
        self.await_saved(binding.id)
        mend = self.make_read_only(self.state / "agent")
        self.unbind(binding, self.network)
        self.await_refused(self.guest)
        self.conductor.up = False

        def restart():
            self.start_agent()
            reconciler = self.agent._reconciler
            waiting.until(lambda: reconciler._driver, "the relay")
            self.agent.stop()  # It ends the pass that is under way.
            self.assertRaises(ConnectionRefusedError, self.guest.connect, 1688)

        # The relay, which has outlived the agent, shows what was closed.
        self.agent.stop()
        mend()
        restart()

        # A new one cannot, but the disk shows that the plan may be old.
        mend = self.make_read_only(self.state / "agent")
        self.addCleanup(processes.stop, self.conf.state_path, "relay")
        self.addCleanup(mend)
        self.process("relay").signal(signal.SIGKILL)
        self.assertTrue(self.process("relay").wait(30))
        restart()
