"""Queries on auto-bind rules."""

from collections.abc import Collection, Iterable
import json

import sqlalchemy as sa

from channelsvc.db.documents import DocumentTable
from channelsvc.db.tables.intent import rules
from channelsvc.model.intent.rule import Rule, selectors_of
from channelsvc.model.observed.network import NetworkSummary

#: With more ids and tags than this to look for, all rules are read.
_MAX_SEARCHED = 100

_TABLE = DocumentTable(rules, Rule)
find, where, where_in = _TABLE.find, _TABLE.where, _TABLE.where_in
insert, update, delete = _TABLE.insert, _TABLE.update, _TABLE.delete


def enabled_for(
    connection: sa.Connection,
    networks: Iterable[NetworkSummary],
    rule_ids: Collection[str],
) -> list[Rule]:
    """Return the enabled rules that may match some networks, oldest first.

    :param rule_ids: more rules to return, if they are enabled.
    """
    words = {text for x in networks for _, text in selectors_of(x) if text}
    if len(words) + len(rule_ids) > _MAX_SEARCHED:
        return where(connection, enabled=True)
    # A rule that matches has one of these strings in its JSON.
    named = (
        rules.c.settings.contains(
            json.dumps(x, ensure_ascii=False), autoescape=True
        )
        for x in sorted({*words, "all_networks"})
    )
    chosen = sa.or_(rules.c.id.in_(rule_ids), *named)
    return where(connection, chosen, enabled=True)


def for_servers(connection: sa.Connection) -> list[Rule]:
    """Return the enabled rules that bind servers, oldest first."""
    named = rules.c.settings.contains('"servers"')
    found = where(connection, named, enabled=True)
    return [rule for rule in found if rule.servers and not rule.unreadable]
