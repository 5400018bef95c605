"""What all the requests of one API process share."""

import functools
import threading

from oslo_config import cfg
import oslo_messaging

from channelsvc.api.context.request_limiter import RequestLimiter
from channelsvc.audit import Audit
from channelsvc.db import recipients
from channelsvc.db.engine import Database
from channelsvc.policies.access import Policy
from channelsvc.rpc import health
from channelsvc.rpc.agent import AgentClient, ProbeClient
from channelsvc.rpc.conductor import ConductorClient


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
        self.agents = AgentClient(
            transport, functools.partial(recipients.route, self.database)
        )
        self.conductor = ConductorClient(transport)
        self.probes = ProbeClient(transport)
        self.bus_health = health.Monitor(lambda: health.check(transport))
        self.diagnoses = RequestLimiter(
            conf.api.threads // 4, "diagnoses and connection lists"
        )
        #: Held while a batch that is not an admin's is written.
        self.tenant_batch = threading.Lock()
        #: The batches that wait for that.
        self.batch_queue = RequestLimiter(conf.api.threads // 2, "batches")

    def close(self) -> None:
        self.closed.set()
        self.audit.flush()
        self.database.close()
