"""Bridge, conductor, agent, proxy and API, started and stopped together."""

import contextlib
import logging
import os
import pathlib

from oslo_config import cfg

from channelsvc.agent import state_dir
from channelsvc.agent.service import Agent
from channelsvc.api.server import Server
from channelsvc.background import Task
from channelsvc.bridge import protocol
from channelsvc.bridge.service import Bridge
from channelsvc.conductor.service import Conductor
from channelsvc.db import engine, migration
from channelsvc.proxy.service import Proxy
from channelsvc.rpc import transport
from channelsvc.standalone import settings

LOG = logging.getLogger(__name__)

_FIRST_REPORT_SECONDS = 30


class Standalone:
    """The parts that run apart in a cloud, with the same code."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._conf = conf
        self._running = contextlib.ExitStack()
        settings.apply_defaults(conf)
        os.makedirs(conf.state_path, 0o711, exist_ok=True)
        # A second one must fail before it touches the first one's files.
        with state_dir.lock(conf.state_path):
            settings.provide_files(conf)
            try:
                migration.sync(conf, unattended=True)
            except engine.FAILURES as error:
                cause = str(error).partition("\n")[0]
                raise OSError(f"the database: {cause}") from error
            # tmpfiles.conf admits only the relay unit's user, and a spawned
            # relay has another. The bridge checks each caller itself.
            bridge = pathlib.Path(conf.state_path, protocol.DIRECTORY)
            bridge.mkdir(exist_ok=True)
            bridge.chmod(0o711)

    def start(self) -> None:
        bus = transport.connect(self._conf)
        # Made first, so that a wrong setting spawns no relay.
        bridge = Bridge(self._conf)
        conductor = self._conductor = Conductor(self._conf, bus)
        agent = self._agent = Agent(self._conf, bus)
        api = Server(self._conf, bus)
        proxy = Proxy(self._conf, bus)
        with contextlib.ExitStack() as stack:
            for part in (bridge, conductor, agent):
                part.start()
                stack.callback(part.stop)
            # Until then no host carries any network, and "bind --wait"
            # would return IDLE for a binding that is about to be served.
            if not agent.wait_reported(_FIRST_REPORT_SECONDS):
                LOG.warning("Starting the API before the agent has reported")
            stack.callback(proxy.stop)
            # Nobody chose its port, so the rest must not fail if it is taken.
            starter = Task(
                "Starting the proxy", proxy.start, expected=(OSError,)
            )
            starter.run_if_due()
            starter.start()
            stack.callback(starter.stop)
            api.start()
            stack.callback(api.stop)
            self._running = stack.pop_all()

    def listening(self) -> bool:
        """Tell whether its conductor hears the bus. Call it once started."""
        return self._conductor.listening()

    def working(self) -> bool:
        """Tell whether its agent still applies changes."""
        return self._agent.working()

    def stop(self) -> None:
        """Stop, leaving the relay and HAProxy to serve on."""
        self._running.close()
