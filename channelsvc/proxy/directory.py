"""Which guests a caller may dial, and through which hosts, as SQL has it."""

import asyncio
from collections.abc import Callable, Iterable
import contextlib
import dataclasses
import itertools
import json
import logging
import math
import time
from typing import TypeVar

import cachetools
import sqlalchemy as sa

from channelsvc.background import first_line
from channelsvc.db import batched, engine, locks, targets
from channelsvc.db.keys import KeysError
from channelsvc.db.tables import intent, observed
from channelsvc.model.intent import discovery
from channelsvc.model.intent.channel import Channel
from channelsvc.policies import dialling
from channelsvc.proxy import refusals
from channelsvc.proxy.credentials import Caller
from channelsvc.proxy.request import Destination
from channelsvc.proxy.workers import NoTurn, Workers

LOG = logging.getLogger(__name__)

Result = TypeVar("Result")

MAX_CACHED = 100_000
#: Paths that one discovery looks up, so that it cannot take the whole cache.
MAX_DISCOVERED = MAX_CACHED // 2
#: How many are tried of a server's ports and the channels that lead to them.
MAX_TARGETS = 16
#: Seconds that a caller waits for its turn and for the database's answer.
DATABASE_SECONDS = 5
#: How much of that may go on waiting. If all of it could, every read in a long
#: queue would start too late to finish, and no path would ever be remembered.
TURN_SECONDS = 2
_KEPT_AT_ONCE = 256


@dataclasses.dataclass(frozen=True, slots=True)
class Path:
    """One way to a guest: an address of its, and a host that may reach it."""

    target: targets.Target
    route: targets.Route
    channel: Channel
    #: What the caller was allowed when this was looked up.
    scope: dialling.Scope


_Paths = dict[Destination, list[Path]]


class Directory:
    """Looks guests up, and remembers the path that last worked for each.

    A remembered path is used only while its network has the same revision,
    which :meth:`poll` follows. Addresses are looked up every time, since a
    change to any other network can make one ambiguous.
    """

    def __init__(self, database: engine.Database, cache_seconds: int) -> None:
        self._database = database
        self._workers = Workers("the database", threads=4, share=2)
        # Apart, since one discovery can spare thousands of lookups.
        self._listers = Workers("for targets", threads=2, share=1)
        self._poller = Workers("for revisions", threads=1, share=1)
        self._paths = cachetools.TTLCache[tuple[object, ...], Path](
            MAX_CACHED, cache_seconds
        )
        self._revisions = cachetools.TTLCache[str, list[int | None]](
            MAX_CACHED, cache_seconds
        )
        #: The inbound channels, and the turn of intent that they are of.
        self._channels: tuple[int | None, list[Channel]] = None, []
        self._answered_at = -math.inf
        self._failing = False

    def is_up(self) -> bool:
        """Tell whether the database has answered lately."""
        return time.monotonic() - self._answered_at < DATABASE_SECONDS

    def has_changed(self, target: targets.Target) -> bool:
        """Tell whether a target's network may have, since it was looked up."""
        return self._revisions.get(target.network_id) != [target.revision]

    def recall(self, caller: Caller, wanted: Destination) -> Path | None:
        """Return the path that last worked, if it is still to be trusted."""
        path = self._paths.get((caller.project_id, wanted))
        if (
            path
            and not self.has_changed(path.target)
            and dialling.scope(caller.access, path.channel) == path.scope
        ):
            return path
        return None

    def remember(
        self, caller: Caller, wanted: Destination, path: Path
    ) -> None:
        """Keep a path that has just been looked up."""
        if not wanted.is_address:
            self._paths[caller.project_id, wanted] = path

    def forget(self, caller: Caller, wanted: Destination) -> None:
        self._paths.pop((caller.project_id, wanted), None)

    async def look_up(
        self, caller: Caller, wanted: Destination
    ) -> tuple[list[targets.Target], list[Path]]:
        """Return all that a name stands for, and paths to it, best first."""

        def read(
            connection: sa.Connection,
        ) -> tuple[list[targets.Target], list[Path]]:
            allowed = {
                channel.id: (channel, scope)
                for channel in self._inbound(connection)
                if wanted.port in channel.ports
                and wanted.channel_id in (None, channel.id)
                and (scope := dialling.scope(caller.access, channel))
            }
            projects = {key: x[1].project_id for key, x in allowed.items()}
            found = targets.named(connection, wanted.name, projects)
            if not found:
                raise refusals.forbidden()
            if wanted.is_address and len({x.port_id for x in found}) > 1:
                raise refusals.ambiguous_address()
            by_port = itertools.groupby(found, lambda each: each.port_id)
            found = _interleaved(list(same) for _, same in by_port)
            keys = self._database.keys
            return found, _interleaved(
                [
                    Path(each, route, *allowed[each.channel_id])
                    for route in targets.routes(
                        connection, keys, each, wanted.port
                    )
                ]
                for each in found[:MAX_TARGETS]
            )

        try:
            found, paths = await self._read(
                self._workers, caller.user_id, read
            )
        except KeysError as error:
            LOG.error("Cannot read the hosts' keys: %s", error)
            raise refusals.no_keys() from None
        for each in found:
            self._revisions[each.network_id] = [each.revision]
        return found, paths

    async def discover(self, caller: Caller, name: str) -> bytes:
        """Return a channel's targets for Prometheus, given its id or name.

        Each is about to be dialled, and looking them up one by one costs
        several times as much as scraping them. So their paths are kept too.
        """

        def read(connection: sa.Connection) -> tuple[bytes, _Paths]:
            allowed = [
                (channel, scope)
                for channel in self._inbound(connection)
                if name in (channel.id, channel.name)
                and (scope := dialling.scope(caller.access, channel))
            ]
            allowed = [x for x in allowed if x[0].id == name] or allowed
            if not allowed:
                raise refusals.unknown_channel()
            if len(allowed) > 1:
                raise refusals.ambiguous_channel()
            [(channel, scope)] = allowed
            found = targets.of_channel(connection, channel, scope.project_id)
            body = json.dumps(discovery.prometheus(channel, found)).encode()
            routes = targets.routes_to_all(
                connection, self._database.keys, found, channel.ports
            )
            paths: _Paths = {}
            with contextlib.suppress(KeysError):  # Dialling will report it.
                for each, route in itertools.islice(routes, MAX_DISCOVERED):
                    guest = each.instance_id or each.port_id
                    paths.setdefault(
                        Destination(guest, route.target.port), []
                    ).append(Path(each, route, channel, scope))
            return body, paths

        body, paths = await self._read(self._listers, caller.user_id, read)
        await self._keep(caller, paths)
        return body

    async def poll(self) -> None:
        """Learn the revisions of the networks that were looked up lately."""
        with self._revisions.timer:  # Stops its clock, so none expires midway.
            followed = dict(self._revisions.items())
        table = observed.networks

        def read(connection: sa.Connection) -> dict[str, int]:
            self._inbound(connection)
            query = sa.select(table.c.id, table.c.revision)
            rows = batched.execute(connection, query, table.c.id, followed)
            return {row.id: row.revision for row in rows}

        current = await self._read(self._poller, "", read)
        for network_id, revision in followed.items():
            # In place, since storing it again would put off its expiry.
            revision[0] = current.get(network_id)

    def close(self) -> None:
        self._workers.close()
        self._listers.close()
        self._poller.close()

    async def _keep(self, caller: Caller, found: _Paths) -> None:
        """Remember a path to each guest: the one in use, or else the best."""
        revisions = {
            each.target.network_id: each.target.revision
            for paths in found.values()
            for each in paths
        }
        for network_id, revision in revisions.items():
            self._revisions[network_id] = [revision]
        for count, (wanted, paths) in enumerate(found.items(), 1):
            known = self._paths.get((caller.project_id, wanted))
            same = [x for x in paths if known and x.route == known.route]
            if same or not self.recall(caller, wanted):
                self.remember(caller, wanted, (same or paths)[0])
            if not count % _KEPT_AT_ONCE:
                await asyncio.sleep(0)

    def _inbound(self, connection: sa.Connection) -> list[Channel]:
        """Return the inbound channels, parsed again only after a change."""
        # They are never delegated, so each change takes the whole lock.
        query = sa.select(intent.intent_lock.c.turn)
        turn = connection.scalar(query.filter_by(id=locks.WHOLE_ROW))
        known = self._channels
        if known[0] != turn:
            known = self._channels = turn, targets.inbound_channels(connection)
        return known[1]

    async def _read(
        self,
        workers: Workers,
        owner: str,
        read: Callable[[sa.Connection], Result],
    ) -> Result:
        def work() -> Result:
            with self._database.reading() as connection:
                return read(connection)

        try:
            async with asyncio.timeout(DATABASE_SECONDS):
                result = await workers.run(owner, work, TURN_SECONDS)
        except NoTurn:
            if self.is_up():
                raise refusals.busy() from None
            raise refusals.unavailable("database") from None
        except (TimeoutError, *engine.FAILURES) as error:
            if not self._failing:
                LOG.warning("The database failed: %s", first_line(error))
            self._failing = True
            raise refusals.unavailable("database") from None
        self._answered_at, self._failing = time.monotonic(), False
        return result


def _interleaved(lists: Iterable[list[Result]]) -> list[Result]:
    """Return the first of each list, then the second of each, and so on."""
    ranks = itertools.zip_longest(*lists)
    return [each for rank in ranks for each in rank if each is not None]
