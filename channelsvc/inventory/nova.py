"""Which project each server is in: a port's ``device_id`` can be forged."""

from collections.abc import Callable, Collection, Iterator
import contextlib
import dataclasses
import datetime
import functools
import logging
import threading
import time
from typing import Any

from keystoneauth1 import adapter, exceptions
from oslo_config import cfg

from channelsvc import stuck_threads
from channelsvc.inventory import keystone
from channelsvc.inventory.source import InventoryError

LOG = logging.getLogger(__name__)

#: Seconds that a read waits for answers. Later ones serve the next read.
WAIT_SECONDS = 1.0
#: Seconds that an answer is kept. A server never changes its project.
KEEP_FOUND = 3600.0
KEEP_MISSING = 60.0
#: Seconds that a service is left alone after a failure.
REST = 5.0
#: Seconds for which a server must be missing, if Nova does not list it as
#: deleted. Nova forgets a deleted server when its database is archived.
LONG_ABSENCE = 24 * 3600.0
#: An absence counts anew after this many seconds with no answer.
_LONGEST_GAP = 3600.0
#: Seconds between whole listings of a project. Those in between are of
#: changes, and miss what a cell did not answer.
WHOLE_LISTING = 300.0
# Nova's hosts stamp changes by their own clocks, and commit them later.
_OVERLAP = datetime.timedelta(seconds=60)

_ASKERS = 4
_REMEDY = (
    "Nova does not let the account in [nova] look up servers; add "
    "'or role:service' to its policies os_compute_api:servers:detail, "
    "os_compute_api:servers:detail:get_all_tenants and "
    "os_compute_api:servers:allow_all_filters"
)
_PLACEMENT_REMEDY = (
    "Placement does not let the account in [nova] look up servers; add "
    "'or role:service' to its policy placement:allocations:list"
)
_PLACEMENT: dict[str, Any] = {
    "service_type": "placement",
    "service_name": None,
    "endpoint_override": None,
}
# What Placement names for an allocation that was made without a project.
_NO_PROJECT = "00000000-0000-0000-0000-000000000000"
_NO_SERVER = "00000000-0000-4000-8000-000000000000"


class _Answers:
    """Asks one service in the background, the latest question first.

    So the backlog of a first start never delays a guest that is waiting.
    """

    def __init__(
        self, ask: Callable[[str], str | None], clock: Callable[[], float]
    ) -> None:
        self._ask = ask
        self._clock = clock
        self._changed = threading.Condition()
        self._answers: dict[str, tuple[str | None, float]] = {}
        self._wanted: dict[str, None] = {}
        self._asking: set[str] = set()
        self._askers = 0
        # Servers whose last question failed, and when to ask it again.
        self._failing: dict[str, float] = {}
        self._resting_until = self._pruned_at = clock()

    def get(
        self, server_ids: Collection[str], timeout: float
    ) -> dict[str, str | None]:
        """Return the answers that are at hand within ``timeout`` seconds."""
        with self._changed:
            now = self._clock()
            self._prune(now)
            unknown = set(server_ids) - self._known(server_ids, now).keys()
            if now >= self._resting_until:
                for server_id in unknown - self._asking:
                    if self._failing.get(server_id, 0) > now:
                        continue
                    self._wanted.pop(server_id, None)
                    self._wanted[server_id] = None
                while self._askers < min(_ASKERS, len(self._wanted)):
                    self._askers += 1
                    threading.Thread(
                        target=self._work, name="nova", daemon=True
                    ).start()
                self._changed.wait_for(
                    lambda: (
                        not any(
                            key in self._wanted or key in self._asking
                            for key in unknown
                        )
                    ),
                    timeout,
                )
            return self._known(server_ids, now)

    def expire(self, server_ids: Collection[str], age: float) -> None:
        """Forget that servers were found, if that was ``age`` seconds ago."""
        with self._changed:
            now = self._clock()
            for key in server_ids:
                project_id, until = self._answers.get(key, (None, 0))
                if project_id and now - (until - KEEP_FOUND) >= age:
                    del self._answers[key]

    def _known(
        self, server_ids: Collection[str], now: float
    ) -> dict[str, str | None]:
        return {
            key: answer[0]
            for key in server_ids
            if (answer := self._answers.get(key)) and answer[1] > now
        }

    def _prune(self, now: float) -> None:
        if now - self._pruned_at > KEEP_MISSING:
            self._pruned_at = now
            self._answers = {
                key: answer
                for key, answer in self._answers.items()
                if answer[1] > now
            }
            self._failing = {k: t for k, t in self._failing.items() if t > now}

    def _work(self) -> None:
        while server_id := self._next():
            try:
                with stuck_threads.watched("Asking Nova"):
                    project_id = self._ask(server_id)
            except InventoryError as error:
                LOG.warning("New guests' instance ids may be late: %s", error)
                others_work = self._answers_another()
                with self._changed:
                    if others_work:
                        self._failing[server_id] = self._clock() + REST
                    else:
                        self._resting_until = self._clock() + REST
                        self._wanted.clear()
            else:
                keep = KEEP_FOUND if project_id else KEEP_MISSING
                with self._changed:
                    self._answers[server_id] = project_id, self._clock() + keep
            with self._changed:
                self._asking.remove(server_id)
                self._changed.notify_all()

    def _answers_another(self) -> bool:
        """Tell one server's failure from an outage, by a second question."""
        try:
            self._ask(_NO_SERVER)
        except InventoryError:
            return False
        return True

    def _next(self) -> str | None:
        with self._changed:
            if not self._wanted:
                self._askers -= 1
                return None
            server_id, _ = self._wanted.popitem()
            self._asking.add(server_id)
            return server_id


@dataclasses.dataclass
class _Listing:
    """A project's servers, as far as they have been listed."""

    began_at: float
    metadata: dict[str, dict[str, str]] = dataclasses.field(
        default_factory=dict
    )
    #: The latest change among them, by Nova's clock.
    updated: datetime.datetime | None = None


class Servers:
    """Asks Placement first, and Nova about what Placement does not know.

    The service role can find a server in Nova only by a listing, which waits
    for every cell, and leaves out one that fails with no error. Placement has
    no cells, and records the project of each server that has a host.
    """

    def __init__(
        self,
        nova: adapter.Adapter,
        placement: adapter.Adapter,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._placement = _Answers(
            functools.partial(_ask_placement, placement), clock
        )
        self._nova = _Answers(functools.partial(_ask_nova, nova), clock)
        self._deleted = _Answers(
            functools.partial(_ask_nova, nova, deleted=True), clock
        )
        self._clock = clock
        self._compute = nova
        self._listings: dict[str, _Listing] = {}
        # When each missing server was first and last found to be so.
        self._absences: dict[str, tuple[float, float]] = {}

    @classmethod
    def configured(
        cls, conf: cfg.ConfigOpts, clock: Callable[[], float] = time.monotonic
    ) -> "Servers | None":
        """Return None if ``[nova]`` names no account."""
        session = keystone.load_session(conf, "nova")
        if session is None:
            return None
        options = keystone.adapter_options(conf, "nova")
        return cls(
            adapter.Adapter(session, **options),
            adapter.Adapter(session, **options | _PLACEMENT),
            clock,
        )

    def projects(self, server_ids: Collection[str]) -> dict[str, str | None]:
        """Return each server's project, or None where there is no server.

        Servers about which there is no sure answer yet are left out.
        """
        deadline = time.monotonic() + WAIT_SECONDS
        placed = self._placement.get(server_ids, WAIT_SECONDS / 2)
        found: dict[str, str | None] = {
            key: project_id for key, project_id in placed.items() if project_id
        }
        listed = self._nova.get(
            set(server_ids) - found.keys(), deadline - time.monotonic()
        )
        return found | {
            key: project_id
            for key, project_id in listed.items()
            # Nova's "none" alone may come from a cell that it skipped.
            if project_id or key in placed
        }

    def of_project(self, project_id: str) -> dict[str, dict[str, str]]:
        """Return the metadata of a project's servers. For one thread only."""
        now = self._clock()
        self._listings = {
            key: each
            for key, each in self._listings.items()
            if now - each.began_at < WHOLE_LISTING
        }
        listing = self._listings.pop(project_id, None) or _Listing(now)
        since = listing.updated and listing.updated - _OVERLAP
        with _asking("Nova", _REMEDY):
            for server in _list(self._compute, project_id, since):
                listing.metadata[server["id"]] = dict(server["metadata"])
                if server["status"] == "DELETED":
                    del listing.metadata[server["id"]]
                updated = datetime.datetime.fromisoformat(server["updated"])
                listing.updated = max(listing.updated or updated, updated)
        self._listings[project_id] = listing
        return dict(listing.metadata)

    def deleted(self, server_ids: Collection[str]) -> set[str]:
        """Return those that Nova lists as deleted, or that are long missing.

        Missing once proves nothing: a shelved server has no allocation, and
        its cell may be down. Each call must name all servers of interest.
        """
        for answers in self._placement, self._nova:
            answers.expire(server_ids, KEEP_MISSING)
        found = self.projects(server_ids)
        missing = {key for key in found if found[key] is None}
        now = self._clock()
        self._absences = {
            key: (first, last)
            for key, (first, last) in self._absences.items()
            if key in server_ids
            and not found.get(key)
            and now - last <= _LONGEST_GAP
        }
        listed = self._deleted.get(missing, WAIT_SECONDS)
        deleted = set()
        for key in missing:
            first, _ = self._absences.get(key, (now, now))
            self._absences[key] = first, now
            if listed.get(key) or now - first >= LONG_ABSENCE:
                deleted.add(key)
        return deleted


@contextlib.contextmanager
def _asking(service: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except exceptions.Forbidden:
        raise InventoryError(remedy) from None
    except exceptions.ClientException as error:
        raise InventoryError(
            f"{service} could not be asked: {error}"
        ) from None
    except (ValueError, KeyError, TypeError):
        raise InventoryError(
            f"the answer is not {service}'s; check its endpoint in the "
            "catalogue"
        ) from None


def _ask_placement(placement: adapter.Adapter, server_id: str) -> str | None:
    with _asking("Placement", _PLACEMENT_REMEDY):
        # This is the first microversion to name the project.
        reply = placement.get(f"/allocations/{server_id}", microversion="1.12")
        held = reply.json()
        project_id = str(held["project_id"]) if held["allocations"] else None
    return None if project_id == _NO_PROJECT else project_id


def _ask_nova(
    nova: adapter.Adapter, server_id: str, deleted: bool = False
) -> str | None:
    """Return the project of a server that exists, or of a deleted one."""
    # Showing a server would be simpler, but to anyone except an admin
    # Nova then says that other projects' servers do not exist.
    query = {"all_tenants": 1, "uuid": server_id, "limit": 1}
    if deleted:
        # With this filter, Nova lists deleted servers too.
        query["changes-since"] = "2000-01-01T00:00:00Z"
    with _asking("Nova", _REMEDY):
        listed = nova.get("/servers/detail", params=query).json()["servers"]
        ids = {server["id"] for server in listed}
        found = {
            server["id"]: str(server["tenant_id"])
            for server in listed
            if not deleted or server["status"] == "DELETED"
        }
    if ids and server_id not in ids:
        # Nova drops, without a word, a filter that policy forbids.
        raise InventoryError(_REMEDY)
    return found.get(server_id)


def _list(
    nova: adapter.Adapter, project_id: str, since: datetime.datetime | None
) -> Iterator[dict[str, Any]]:
    """Yield a project's servers, or those changed or deleted since a time."""
    query = {"all_tenants": "1", "project_id": project_id}
    if since:
        query["changes-since"] = since.isoformat()
    while True:
        page = nova.get("/servers/detail", params=query).json()
        for server in page["servers"]:
            if server["tenant_id"] != project_id:
                # Nova drops, without a word, a filter that policy forbids.
                raise InventoryError(_REMEDY)
            yield server
        if not (page["servers"] and page.get("servers_links")):
            return
        query["marker"] = page["servers"][-1]["id"]
