"""The service as separate processes, and the faults that can befall it."""

import contextlib
import dataclasses
import functools
import os
import pathlib
import signal

import fixtures
import kombu
import psutil

from channelsvc.agent.spawn import processes
from channelsvc.sandbox import waiting
from channelsvc.tests import daemon
from channelsvc.tests.deployment import Deployment

_SETTINGS = """
[DEFAULT]
rpc_response_timeout = 5
[agent]
spawn = true
report_interval = 2
resync_interval = 3
tunnel_host = 127.0.0.1
tunnel_port = 0
[guests]
libvirt_uri =
"""
_HINTS = "channelsvc-agent."
_CALLS = "channelsvc-conductor"


class Service(fixtures.Fixture):
    """An API, a conductor, and an agent that has a small disk of its own.

    Each fault is a context manager, which at its end does what an operator
    would: start the process again, or free the disk.
    """

    def __init__(self, broker, networks, exchange):
        super().__init__()
        self._broker, self._networks = broker, networks
        self._exchange = exchange

    def _setUp(self):
        self.controller, self.host = both = [
            Deployment(
                self.useFixture(fixtures.TempDir()).path, self._networks
            )
            for _ in range(2)
        ]
        self._vhost = f"faults{os.getpid()}"
        self._url = self._broker.create_vhost(self._vhost)
        database = f"sqlite:///{self.controller.directory}/database"
        for each in both:
            each.configure(
                f"[DEFAULT]\ntransport_url = {self._url}",
                f"[database]\nconnection = {database}",
                f"[bus:main]\ntransport_url = {self._broker.url}\n"
                f"exchanges = {self._exchange}",
                _SETTINGS,
            )
            each.directory.chmod(0o755)
            each.state_path.mkdir()
        self._disk = self.host.state_path
        daemon.run("mount", "-ttmpfs", "-osize=8m,mode=755", "-", self._disk)
        self.addCleanup(daemon.run, "umount", "--lazy", self._disk)
        self.addCleanup(processes.stop_spawned, str(self._disk))
        self.controller.sync_database()
        self._programs = {
            "api": self.controller.program(
                "api", ready=self.controller.answers
            ),
            "conductor": self.controller.program("conductor"),
            "agent": self.host.program("agent"),
        }
        for program in self._programs.values():
            self.addCleanup(program.kill)
            program.launch()
        self._programs["api"].wait()

    def logs(self):
        directories = self.controller.directory, self.host.directory
        return [log for each in directories for log in each.rglob("*.log")]

    def _processes(self, name):
        if name in self._programs:
            return [psutil.Process(self._programs[name].pid)]
        part, _, workers = name.partition(" ")
        first = psutil.Process(processes.Process(str(self._disk), part).pid)
        return first.children() if workers else [first]

    @contextlib.contextmanager
    def kill(self, name):
        for process in self._processes(name):
            process.kill()
        yield
        if name in self._programs:
            program = self._programs[name]
            waiting.until(lambda: not program.pid, f"the {name} to die")
            program.start()

    @contextlib.contextmanager
    def hang(self, name):
        stopped = self._processes(name)
        for process in stopped:
            process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for process in stopped:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGCONT)

    @contextlib.contextmanager
    def fill_the_disk(self):
        filler = pathlib.Path(self._disk, "filler")
        with contextlib.suppress(OSError):
            filler.write_bytes(bytes(2**23))
        assert psutil.disk_usage(str(self._disk)).free == 0
        try:
            yield
        finally:
            filler.unlink()

    @contextlib.contextmanager
    def lose_hints(self):
        listed = self._broker.control(
            "list_consumers", "-p", self._vhost, "queue_name"
        )
        [queue] = (x for x in listed.split() if x.startswith(_HINTS))
        with self._diverted(queue, "channelsvc", queue):
            yield

    def lose_calls(self):
        """Lose the agent's reports and its requests for plans."""
        return self._diverted(_CALLS, "channelsvc", _CALLS)

    @contextlib.contextmanager
    def _diverted(self, queue, exchange, key):
        """Send a queue's messages to another, which must get some."""
        with kombu.Connection(self._url.replace("rabbit", "amqp")) as opened:
            channel = opened.channel()
            lost = channel.queue_declare(exclusive=True).queue
            channel.queue_bind(lost, exchange, key)
            channel.queue_unbind(queue, exchange, key)
            yield
            waiting.until(lambda: channel.basic_get(lost), "a lost message")
            channel.queue_bind(queue, exchange, key)


@dataclasses.dataclass(frozen=True)
class Fault:
    name: str
    #: Takes the ``Service``, and returns a context manager.
    cause: object
    #: The protocols whose guests may notice it. All others lose nothing.
    interrupts: tuple[str, ...] = ()


def _of_process(name, *interrupts):
    return [
        Fault(
            f"{how.__name__} the {name}",
            functools.partial(how, name=name),
            interrupts,
        )
        for how in (Service.kill, Service.hang)
    ]


_OF_PROCESSES = [
    *_of_process("conductor"),
    *_of_process("agent"),
    *_of_process("relay", "http", "tcp", "udp", "rpc"),
    *_of_process("relay workers", "http", "tcp", "udp", "rpc"),
    *_of_process("haproxy", "http"),
    *_of_process("haproxy workers", "http"),
    *_of_process("bridge", "rpc"),
]
_OF_SURROUNDINGS = [
    Fault(how.__name__.replace("_", " "), how)
    for how in (Service.fill_the_disk, Service.lose_hints, Service.lose_calls)
]


def rounds(chance):
    """Return lists of faults that come together, with each fault in one.

    A full disk and lost messages come alone, and with a process's fault.
    """
    alone = [[each] for each in _OF_SURROUNDINGS]
    found = [[each] for each in _OF_PROCESSES]
    for together, first in zip(
        chance.sample(found, 2 * len(alone)), 2 * _OF_SURROUNDINGS, strict=True
    ):
        together.insert(0, first)
    return chance.sample(alone + found, len(alone + found))
