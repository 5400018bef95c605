"""What all the requests of one API process share."""

from collections.abc import Callable
import threading
from typing import TypeVar

from oslo_config import cfg
import oslo_messaging

from channelsvc.api.context.access import Policy
from channelsvc.api.context.diagnosis_limiter import DiagnosisLimiter
from channelsvc.audit import Audit
from channelsvc.db import unit_of_work
from channelsvc.db.engine import Database
from channelsvc.rpc.agent import AgentClient, ProbeClient
from channelsvc.rpc.conductor import ConductorClient

Result = TypeVar("Result")


class Resources:
    """The database, the bus and the policy. Nothing connects until used."""

    def __init__(
        self, conf: cfg.ConfigOpts, transport: oslo_messaging.Transport
    ) -> None:
        self.conf = conf
        self.closed = threading.Event()
        self.database = Database(conf)
        self.policy = Policy(conf)
        self.audit = Audit(conf)
        self.agents = AgentClient(transport)
        self.conductor = ConductorClient(transport)
        self.probes = ProbeClient(transport)
        self.diagnoses = DiagnosisLimiter(conf.api.threads)

    def transaction(
        self, work: Callable[[unit_of_work.UnitOfWork], Result]
    ) -> Result:
        """Commit a change, then tell agents and the audit trail."""
        result, hint, events = unit_of_work.commit(self.database, work)
        self.agents.notify(hint)
        self.audit.send(events)
        return result

    def close(self) -> None:
        self.closed.set()
        self.audit.close()
        self.database.close()
