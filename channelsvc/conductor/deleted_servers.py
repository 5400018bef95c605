"""Deletes the bindings of servers that no longer exist."""

import dataclasses
import logging

from channelsvc.audit import Audit
from channelsvc.db import unit_of_work
from channelsvc.db.engine import Database
from channelsvc.db.intent import bindings, uniqueness
from channelsvc.db.observed import marks
from channelsvc.inventory.source import Source
from channelsvc.rpc.agent import AgentClient

LOG = logging.getLogger(__name__)


@dataclasses.dataclass
class DeletedServers:
    source: Source
    database: Database
    agents: AgentClient
    audit: Audit
    #: Seconds between steps.
    interval: float

    def reset(self) -> None:
        """Do nothing: each step starts from what SQL has."""

    def step(self) -> bool:
        with self.database.reading() as connection:
            bound = bindings.server_ids(connection)
            listed = marks.LISTED.get(connection, bound)
        deleted = self.source.deleted_servers(bound, listed) if bound else ()

        def work(uow: unit_of_work.UnitOfWork) -> None:
            some = bindings.of_servers(uow.connection, deleted)
            uow.delete_bindings(some)
            marks.LISTED.remove(uow.connection, deleted)
            uow.resolve(binding.scope_id for binding in some)

        if deleted:
            with self.database.reading() as connection:
                some = bindings.of_servers(connection, deleted)
                extent = uniqueness.extent_of(connection, some)
            unit_of_work.commit(
                self.database, self.agents, self.audit, work, extent
            )
        for server_id in deleted:
            LOG.info("Server %s is gone, and its bindings go too", server_id)
        return False
