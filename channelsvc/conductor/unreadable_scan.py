"""Finds stored objects that this release cannot read, and tells the hosts.

Plans leave such objects out, but a host asks for a plan only when a network's
revision changes, and an object can become unreadable with no write: after a
downgrade, for one.
"""

import dataclasses
import logging

from channelsvc.audit import Audit
from channelsvc.conductor.sync.inventory_sync import InventorySync
from channelsvc.db import unit_of_work
from channelsvc.db.engine import Database
from channelsvc.db.intent import bindings, channels, rules
from channelsvc.db.observed import inventory, marks
from channelsvc.rpc.agent import AgentClient

LOG = logging.getLogger(__name__)

#: Networks' copies are large, so each step checks only this many.
_NETWORKS_PER_STEP = 50


@dataclasses.dataclass
class UnreadableScan:
    #: Seconds between steps.
    interval = 15.0

    database: Database
    sync: InventorySync
    agents: AgentClient
    audit: Audit

    def __post_init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # The id and channel of each object that the last step could not read.
        self._known: set[tuple[str, str]] = set()
        self._unchecked: list[str] = []

    def step(self) -> bool:
        with self.database.reading() as connection:
            every, key_faults = channels.survey(connection, self.database.keys)
            marked = marks.UNDECRYPTABLE.every(connection).keys()
            found = {(each.id, each.id): each.unreadable for each in every}
            for rule in rules.where(connection):
                found[rule.id, rule.channel_id] = rule.unreadable
            if bindings.any_unreadable(connection):
                for key, _, _, example in bindings.by_example(connection):
                    found[key, example.channel_id] = example.unreadable
            unchecked = self._unchecked or inventory.network_ids(connection)
            copies = inventory.unreadable(
                connection, unchecked[:_NETWORKS_PER_STEP]
            )
        unreadable = {key for key, reason in found.items() if reason}
        for reason in {found[key] for key in unreadable - self._known}:
            LOG.error("Closing on the hosts: %s", reason)
        for fault in {key_faults[x] for x in key_faults.keys() - marked}:
            LOG.error("The encryption keys failed: %s", fault)
        remarked = key_faults.keys() ^ marked

        def work(uow: unit_of_work.UnitOfWork) -> None:
            inventory.invalidate(uow.connection, copies)
            uow.changed_scopes.update(copies)
            marks.UNDECRYPTABLE.remove(uow.connection, marked)
            marks.UNDECRYPTABLE.put(
                uow.connection, dict.fromkeys(key_faults, "")
            )
            changed = {key[1] for key in unreadable ^ self._known}
            for channel_id in changed | remarked:
                uow.changed_scopes.update(
                    bindings.scopes_of(uow.connection, channel_id)
                )
                uow.renew_backends(channel_id)
                uow.apply_rules(channel_id)

        if copies or remarked or unreadable != self._known:
            unit_of_work.commit(self.database, self.agents, self.audit, work)
        self._known = unreadable
        self._unchecked = unchecked[_NETWORKS_PER_STEP:]
        if copies:
            LOG.error("Replacing unreadable copies of networks %s", copies)
            self.sync.copy(copies)
        return False
