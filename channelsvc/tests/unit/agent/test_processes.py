import pathlib
import signal
import subprocess

from channelsvc import conf as options
from channelsvc.agent.spawn import config_file, processes
from channelsvc.agent.spawn.supervisor import Supervisor
from channelsvc.sandbox import waiting
from channelsvc.tests import base


class ProcessTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.state_path = self.temp_dir()
        self.process = processes.Process(self.state_path, "sleeper")
        self.addCleanup(self.process.stop)

    def launch(self):
        self.process.spawn(["sleep", "120"])

    def test_it_is_started_again_until_its_supervisor_stops(self):
        supervisor = Supervisor(self.process, self.launch)
        supervisor.start()
        self.addCleanup(supervisor.stop)
        first = waiting.until(lambda: self.process.pid, "a start")
        self.process.signal(signal.SIGKILL)
        waiting.until(lambda: self.process.pid not in (None, first), "another")

        supervisor.stop()
        self.assertEqual(["sleeper"], processes.stop_spawned(self.state_path))
        self.assertIsNone(self.process.pid)
        self.assertEqual([], processes.stop_spawned(self.state_path))

    def test_a_recycled_pid_is_left_alone(self):
        bystander = subprocess.Popen(["sleep", "120"])
        self.addCleanup(bystander.wait)
        self.addCleanup(bystander.kill)
        self.process.adopt(bystander.pid)
        record = pathlib.Path(self.state_path, "agent", "sleeper.process")
        record.write_text(record.read_text().strip() + "0")

        self.assertEqual([], processes.stop_spawned(self.state_path))
        self.assertIsNone(bystander.poll())

    def test_a_log_that_is_a_link_is_not_followed(self):
        self.process.directory.mkdir()
        self.process.log.symlink_to(self.write_file("precious"))
        self.assertRaises(OSError, self.launch)
        self.assertEqual("", self.process.last_log_line())


class ConfigFileTest(base.TestCase):
    def test_values_from_no_file_arrive_as_they_are(self):
        odd = " $$HOME 'a' \"b\" # c "
        conf = self.make_conf(agent={"integration_bridge": odd, "spawn": True})
        conf.set_default("report_interval", 3, "agent")
        path = config_file.write(conf, "child", ["agent"])

        child = options.parse(options.new(), ["--config-file", path])
        self.assertEqual(dict(conf.agent), dict(child.agent))
        self.assertEqual(conf.state_path, child.state_path)
