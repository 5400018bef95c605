"""Queries on auto-bind rules."""

from channelsvc.db.documents import DocumentTable
from channelsvc.db.tables.intent import rules
from channelsvc.model.intent.rule import Rule

_TABLE = DocumentTable(rules, Rule)
find, where, where_in = _TABLE.find, _TABLE.where, _TABLE.where_in
insert, update, delete = _TABLE.insert, _TABLE.update, _TABLE.delete
