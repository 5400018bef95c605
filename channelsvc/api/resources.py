"""What all the requests of one API process share."""

from collections.abc import Callable
from concurrent import futures
from typing import TypeVar

from oslo_config import cfg
from oslo_context import context
import oslo_messaging

from channelsvc.api.access import Policy
from channelsvc.audit import Audit
from channelsvc.db import change
from channelsvc.db.engine import Database
from channelsvc.rpc import conductor
from channelsvc.rpc.agent import AgentClient

Result = TypeVar("Result")


class Resources:
    """The database, the bus and the policy. Nothing connects until used."""

    def __init__(
        self, conf: cfg.ConfigOpts, transport: oslo_messaging.Transport
    ) -> None:
        self.conf = conf
        self.database = Database(conf)
        self.policy = Policy(conf)
        self.audit = Audit(conf)
        self.agents = AgentClient(transport)
        self._conductor = conductor.ConductorClient(transport)
        self._callers = futures.ThreadPoolExecutor(conf.api.threads, "ask")

    def change(self, work: Callable[[change.Change], Result]) -> Result:
        """Commit a change, then tell agents and the audit trail."""
        result, hint, events = change.commit(self.database, work)
        self.agents.notify(hint)
        self.audit.send(events)
        return result

    def read_network(self, network_id: str, timeout: float) -> None:
        """Have a conductor copy a network into SQL, if it exists.

        :raises conductor.Unavailable: after ``timeout`` at the latest. The
            driver's own time-out does not cover connecting to the broker.
        """
        caller = context.get_current()

        def ask() -> None:
            if caller:
                caller.update_store()
            self._conductor.read_network(network_id, timeout)

        asking = self._callers.submit(ask)
        try:
            asking.result(timeout + 0.5)
        except TimeoutError:
            asking.cancel()
            raise conductor.Unavailable("the broker does not answer") from None

    def close(self) -> None:
        self._callers.shutdown(wait=False, cancel_futures=True)
        self.audit.close()
        self.database.close()
