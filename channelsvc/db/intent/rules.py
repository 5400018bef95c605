"""Queries on auto-bind rules."""

import sqlalchemy as sa

from channelsvc.db.documents import DocumentTable
from channelsvc.db.tables.intent import rules
from channelsvc.model.intent.rule import Rule

_TABLE = DocumentTable(rules, Rule)
find, where = _TABLE.find, _TABLE.where
insert, update, delete = _TABLE.insert, _TABLE.update, _TABLE.delete


def of_channel(connection: sa.Connection, channel_id: str) -> list[Rule]:
    return where(connection, rules.c.channel_id == channel_id)
