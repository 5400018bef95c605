"""The bindings that a host serves with nothing to tell, many to a row.

On a large host that is nearly all of them, and their reports differ only in
the id. A row holds those whose ids begin alike, as a JSON object of the ids by
the rest of their report. So a change rewrites a sixteenth of a host's, and a
status reads as little. A row of ``binding_reports`` overrides it.
"""

import collections
from collections.abc import Collection, Iterable, Mapping
import json

import pydantic
import sqlalchemy as sa

from channelsvc.db import batched
from channelsvc.db.tables.observed import binding_summaries as table
from channelsvc.model.wire.report import BindingReport, Usage

_DOCUMENT = pydantic.TypeAdapter(dict[str, list[str]])
_UNUSED = Usage()
# The most bindings that one statement searches the documents for.
_SEARCHED_IN_SQL = 250


def is_quiet(report: BindingReport) -> bool:
    """Tell whether nothing is wrong with a binding, and nobody has used it."""
    return (
        report.state == "serving"
        and not report.detail
        and report.usage == _UNUSED
        and all(each.healthy for each in report.backends)
    )


def replace(
    connection: sa.Connection, host: str, quiet: Iterable[BindingReport]
) -> None:
    """Store all of a host's quiet bindings, and forget any others."""
    query = sa.select(table.c.part, table.c.document).filter_by(host=host)
    stored = {row.part: row.document for row in connection.execute(query)}
    _write(connection, host, stored, _without_ids(quiet))


def update(
    connection: sa.Connection,
    host: str,
    named: Collection[str],
    quiet: Iterable[BindingReport],
) -> bool:
    """Replace what is stored of some bindings; false if a row was damaged."""
    query = sa.select(table.c.part, table.c.document).filter_by(host=host)
    parts = (key[:1] for key in named)
    stored = dict(batched.execute(connection, query, table.c.part, parts))
    reports: dict[str, str] = {}
    whole = True
    for document in stored.values():
        parsed = _parse(document)
        whole &= parsed is not None
        reports |= parsed or {}
    for key in named:
        reports.pop(key, None)
    _write(connection, host, stored, reports | _without_ids(quiet))
    return whole


def find(
    connection: sa.Connection, hosts: Mapping[str, Collection[str]]
) -> dict[tuple[str, str], str]:
    """Return reports as JSON, by host and binding; "" if a row is damaged.

    :param hosts: the hosts to look at, by binding.
    """
    wanted: dict[str, dict[str, list[str]]] = {}
    for key, some in hosts.items():
        for host in some:
            wanted.setdefault(key[:1], {}).setdefault(host, []).append(key)
    found = {}
    for part, ids in wanted.items():
        query = table.select().filter_by(part=part)
        for row in batched.execute(connection, query, table.c.host, ids):
            parsed = _parse(row.document)
            for key in ids[row.host]:
                if parsed is None:
                    found[row.host, key] = ""
                elif rest := parsed.get(key):
                    found[row.host, key] = (
                        f'{{"id":{json.dumps(key)},{rest[1:]}'
                    )
    return found


def hosts_with(
    connection: sa.Connection, binding_ids: set[str], but: Collection[str]
) -> set[str]:
    """Return the hosts, other than some, that have any of the bindings."""
    query = table.select().where(table.c.host.not_in(but))
    if len(binding_ids) <= _SEARCHED_IN_SQL:
        # Or a channel on a few hosts would fetch the rows of all the others.
        found = (holds(sa.literal(key)) for key in sorted(binding_ids))
        query = query.where(sa.or_(sa.false(), *found))
    parts = (key[:1] for key in binding_ids)
    return {
        row.host
        for row in batched.execute(connection, query, table.c.part, parts)
        if not binding_ids.isdisjoint(_parse(row.document) or ())
    }


def holds(binding_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """Return the condition that a row of the table has a binding."""
    its_part = table.c.part == sa.func.substr(binding_id, 1, 1)
    return its_part & table.c.document.contains(binding_id)


def _without_ids(reports: Iterable[BindingReport]) -> dict[str, str]:
    return {
        each.id: each.model_dump_json(exclude={"id"}, exclude_defaults=True)
        for each in reports
    }


def _parse(document: str) -> dict[str, str] | None:
    try:
        groups = _DOCUMENT.validate_json(document)
    except ValueError:
        return None
    return {key: rest for rest, ids in groups.items() for key in ids}


def _write(
    connection: sa.Connection,
    host: str,
    stored: Mapping[str, str],
    reports: Mapping[str, str],
) -> None:
    """Write the rows that differ from those that are stored."""
    parts: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)
    for key in sorted(reports):
        parts[key[:1]].setdefault(reports[key], []).append(key)
    wanted = {x: _DOCUMENT.dump_json(parts[x]).decode() for x in parts}
    stale = (part for part in stored if stored[part] != wanted.get(part))
    delete = table.delete().filter_by(host=host)
    batched.execute(connection, delete, table.c.part, stale)
    rows = (
        {"host": host, "part": part, "document": document}
        for part, document in wanted.items()
        if stored.get(part) != document
    )
    batched.insert(connection, table, rows)
