"""Reaching a guest: trying each path to it, and following it when it moves."""

import asyncio
from collections.abc import Callable
import contextlib
import logging
import socket
import time

import cachetools

from channelsvc.db import targets
from channelsvc.host import ticket
from channelsvc.host.ticket import Result
from channelsvc.host.token_bucket import TokenBucket
from channelsvc.proxy import refusals, rereading, tunnel
from channelsvc.proxy.credentials import Caller
from channelsvc.proxy.directory import MAX_CACHED, MAX_TARGETS, Directory, Path
from channelsvc.proxy.records import Record
from channelsvc.proxy.request import Destination
from channelsvc.proxy.workers import Workers
from channelsvc.rpc import conductor

LOG = logging.getLogger(__name__)

#: Seconds that a path has before the next is tried beside it.
HEAD_START = 0.3
#: Seconds of silence after which the guest may have moved.
SUSPECT_AFTER = 1.0
#: How often a search asks whether the guest has moved.
ROUNDS = 4
#: Seconds before a host that lacks the guest is tried again, and how often.
RETRY_AFTER = 0.5
RETRIES = 4
#: Seconds between one user's lookups for remembered paths that are only slow.
#: In a proxy that is short of CPU all are, and lookups would make that last.
SPARE_LOOKUP_SPACING = 0.04
_READ_SECONDS = 2.0


class Dialler:
    """Opens tunnels for callers."""

    def __init__(
        self,
        directory: Directory,
        conductors: conductor.ConductorClient,
        connect_seconds: float,
    ) -> None:
        self.directory = directory
        self._conductors = conductors
        self._connect_seconds = connect_seconds
        self._workers = Workers("a conductor", threads=4, share=1)
        self.pace = rereading.Pace()
        self._spare_lookups = cachetools.LRUCache[str, TokenBucket](MAX_CACHED)

    async def dial(
        self,
        caller: Caller,
        wanted: Destination,
        record: Record,
        admit: Callable[[str], None],
    ) -> socket.socket:
        """Return a tunnel to a guest, and note in the record which it is.

        :param admit: is given the guest's project first, and may refuse.
        """
        search = _Search(self, caller, wanted, record)
        await search.begin()
        admit(record.project_id or "")
        try:
            async with asyncio.timeout(self._connect_seconds):
                return await search.run()
        except TimeoutError:
            raise search.give_up() from None
        finally:
            search.abandon()

    def take_spare_lookup(self, user_id: str) -> bool:
        """Tell whether to look a guest up while its path may yet answer."""
        rate = self._spare_lookups.setdefault(user_id, TokenBucket())
        return rate.take(SPARE_LOOKUP_SPACING, time.monotonic())

    async def read_again(self, user_id: str, network_id: str) -> None:
        """Have a conductor read a network, if one answers."""
        with contextlib.suppress(conductor.Unavailable, TimeoutError):
            async with asyncio.timeout(_READ_SECONDS):
                await self._workers.run(
                    user_id,
                    lambda: self._conductors.read_network(
                        network_id, _READ_SECONDS
                    ),
                )

    def close(self) -> None:
        self._workers.close()


class _Search:
    """The attempts to open one tunnel. The first that succeeds wins.

    From the wrong host or site a guest is merely silent, so paths overlap
    instead of each waiting out its time. When they run out, the guest is
    looked up again: first in SQL, and then through a conductor. Last, a host
    that should have the guest and does not is given time to learn of it.
    """

    def __init__(
        self,
        dialler: Dialler,
        caller: Caller,
        wanted: Destination,
        record: Record,
    ) -> None:
        self._dialler = dialler
        self._directory = dialler.directory
        self._caller = caller
        self._wanted = wanted
        self._record = record
        self._recalled: Path | None = None
        self._untried: list[Path] = []
        self._tried: set[targets.Route] = set()
        self._attempts: dict[asyncio.Task[socket.socket], Path] = {}
        self._results: set[Result] = set()
        #: What the last lookup found.
        self._targets: list[targets.Target] = []
        self._paths: list[Path] = []
        self._not_ready: set[targets.Route] = set()
        self._retries = RETRIES
        self._lookup: asyncio.Task[None] | None = None
        #: The lookups that remain: whether each asks a conductor first.
        self._lookups = [True] * ROUNDS

    async def begin(self) -> None:
        self._recalled = self._directory.recall(self._caller, self._wanted)
        if self._recalled:
            self._untried = [self._recalled]
            self._lookups.insert(0, False)
            self._targets = [self._recalled.target]
            self._note(self._recalled.target)
        else:
            await self._look_up(ask_conductor=False)

    async def run(self) -> socket.socket:
        patience_over = False
        while True:
            if self._untried:
                self._attempt(self._untried.pop(0))
            elif (
                self._lookups
                and not self._lookup
                and (
                    not self._attempts or (patience_over and self._may_look())
                )
            ):
                lookup = self._look_up(self._lookups.pop(0))
                self._lookup = asyncio.create_task(lookup)
            pending: list[asyncio.Task[object]] = [*self._attempts]
            pending += [self._lookup] if self._lookup else []
            if not pending:
                await self._try_again()
                continue
            done, _ = await asyncio.wait(
                pending,
                timeout=self._patience(),
                return_when=asyncio.FIRST_COMPLETED,
            )
            patience_over = not done
            if sock := self._collect():
                self._tell(self._dialler.pace.note_answer)
                return sock

    def give_up(self) -> refusals.Refusal:
        """Note the guest's silence, and return what to tell the caller."""
        pace = self._dialler.pace
        refused = Result.REFUSED in self._results
        self._tell(pace.note_answer if refused else pace.note_silence)
        ports = {each.port_id for each in self._targets}
        tried = {each.target.port_id for each in self._tried}
        if tried and ports - tried:
            return refusals.with_untried_ports(self._failure())
        return self._failure()

    def _tell(self, note: Callable[[rereading.Guest], None]) -> None:
        for each in self._targets:
            note(self._guest(each))

    def _guest(self, target: targets.Target) -> rereading.Guest:
        return rereading.Guest(
            target.network_id, target.port_id, self._wanted.port
        )

    def _failure(self) -> refusals.Refusal:
        """Return what best explains why no attempt has succeeded."""
        if Result.REFUSED in self._results:
            return refusals.guest_refused(self._wanted.port)
        if self._attempts or self._results & {
            Result.TIMED_OUT,
            Result.UNREACHABLE,
        }:
            return refusals.guest_silent(self._wanted.port)
        return refusals.no_host()

    def abandon(self) -> None:
        for task in self._attempts:
            if not task.cancel() and not task.exception():
                task.result().close()
        if self._lookup and not self._lookup.cancel():
            self._lookup.exception()  # Or asyncio would log it.

    async def _try_again(self) -> None:
        again = [x for x in self._paths if x.route in self._not_ready]
        if not (again and self._retries) or Result.REFUSED in self._results:
            raise self.give_up()
        await asyncio.sleep(RETRY_AFTER)
        self._retries -= 1
        self._not_ready.clear()
        self._untried, self._lookups = again, [True]

    def _may_look(self) -> bool:
        """Tell whether the next lookup may run beside the attempts."""
        asks_conductor = self._lookups[0]  # Those have a pace of their own.
        user_id = self._caller.user_id
        return asks_conductor or self._dialler.take_spare_lookup(user_id)

    def _patience(self) -> float | None:
        if self._untried or self._lookups[:1] == [False]:
            return HEAD_START
        return SUSPECT_AFTER if self._lookups else None

    def _attempt(self, path: Path) -> None:
        self._tried.add(path.route)
        caller = ticket.Caller(
            self._caller.user_id,
            self._caller.project_id or "",
            self._record.source,
        )
        opening = tunnel.connect(path.route, caller)
        self._attempts[asyncio.create_task(opening)] = path

    def _collect(self) -> socket.socket | None:
        """Take the outcome of whatever has ended."""
        if self._lookup and self._lookup.done():
            lookup, self._lookup = self._lookup, None
            lookup.result()
        for task in [each for each in self._attempts if each.done()]:
            path = self._attempts.pop(task)
            try:
                sock = task.result()
            except tunnel.Failed as failure:
                self._failed(path, failure.result)
                continue
            self._note(path.target)
            self._record.host = path.route.host
            if path is not self._recalled:
                self._directory.remember(self._caller, self._wanted, path)
            return sock
        return None

    def _failed(self, path: Path, result: Result) -> None:
        LOG.debug("Through %s, %s", path.route.host, result.text)
        self._results.add(result)
        self._record.host = path.route.host
        if result is Result.OVER_LIMIT:
            raise refusals.channel_limit()
        if result in (Result.NO_SITE, Result.UNKNOWN_TARGET):
            self._not_ready.add(path.route)
        if result is Result.REFUSED:
            # That address is settled, but its server may listen on another.
            self._untried = [
                each for each in self._untried if each.target != path.target
            ]
            self._lookups = [each for each in self._lookups if not each]
            for task, other in list(self._attempts.items()):
                if other.target == path.target and task.cancel():
                    del self._attempts[task]

    async def _look_up(self, ask_conductor: bool) -> None:
        caller, wanted = self._caller, self._wanted
        if ask_conductor and not await self._may_have_moved():
            return
        try:
            found, paths = await self._directory.look_up(caller, wanted)
        except refusals.Refusal as refusal:
            if refusal.status == 503 and self._tried:
                return  # The attempts so far have the last word.
            self._directory.forget(caller, wanted)
            raise
        self._targets, self._paths = found, paths
        self._note(found[0])
        self._untried = [x for x in paths if x.route not in self._tried]

    async def _may_have_moved(self) -> bool:
        """Have the guest's networks read, and tell if SQL is worth asking."""
        user_id, read = self._caller.user_id, set()
        for each in self._targets[:MAX_TARGETS]:
            if each.network_id not in read and self._dialler.pace.take(
                user_id, self._guest(each), each.revision
            ):
                read.add(each.network_id)
                await self._dialler.read_again(user_id, each.network_id)
        return bool(read) or any(
            map(self._directory.has_changed, self._targets)
        )

    def _note(self, target: targets.Target) -> None:
        record = self._record
        record.channel_id = target.channel_id
        record.binding_id = target.binding_id
        record.network_id = target.network_id
        record.project_id = target.project_id
        record.instance_id = target.instance_id
        record.port_id = target.port_id
        record.ip_address = target.ip_address
