"""Which conductors divide the inventory's work between them.

Like the leader's lease, this saves work and guards no data: a network that two
conductors follow for a moment is only read twice.
"""

from collections.abc import Callable
import hashlib
import time

from channelsvc import conf as options
from channelsvc.conductor import lease
from channelsvc.conductor.sync.share import Share
from channelsvc.db.engine import Database
from channelsvc.db.observed import leases

_PREFIX = "member:"
#: Seconds after which the row of a conductor that was killed is deleted.
_KEEP = 3600.0


class Membership:
    """A lease for each conductor, whose holder is that conductor's release.

    Releases may make different copies of one network, and would overwrite each
    other's at every poll. So only those of the leader's release take a share.
    """

    def __init__(
        self,
        database: Database,
        leadership: lease.Lease,
        clock: Callable[[], float] = time.time,
        release: str | None = None,
    ) -> None:
        self._database = database
        self._leadership = leadership
        self._clock = clock
        self._release = release or options.version()
        self._name = _name(leadership.holder)
        self._members: frozenset[str] = frozenset()
        self._joined = False

    def share(self) -> Share:
        leads, members = self._leadership.held(), self._members
        if leads:
            members |= {self._name}
        return Share(self._name, members, leads)

    def renew(self, failing: bool = False) -> None:
        """Stay a member, and learn who the others are.

        :param failing: this conductor cannot follow its share. It keeps
            trying, but the others follow those networks too.
        """
        now = self._clock()
        able, unable = self._release, f"{self._release} failing"
        with self._database.reading() as connection:
            rows = leases.named(connection, _PREFIX)
            leader = leases.holder(connection, lease.NAME, now)
        with self._database.writing() as connection:
            state = unable if failing else able
            leases.put(connection, self._name, state, now + lease.DURATION)
            dead = {x.name for x in rows if x.expires_at < now - _KEEP}
            leases.delete(connection, dead - {self._name})
        self._joined = True
        states = {x.name: x.holder for x in rows if x.expires_at > now}
        states[self._name] = able
        if leader is None or states.get(_name(leader)) in (able, unable):
            self._members = frozenset(x for x in states if states[x] == able)
        else:
            self._members = frozenset()

    def leave(self) -> None:
        """Let the others take this conductor's share at once."""
        self._members = frozenset()
        if self._joined:
            with self._database.writing() as connection:
                leases.delete(connection, [self._name])
            self._joined = False


def _name(holder: str) -> str:
    return _PREFIX + hashlib.sha256(holder.encode()).hexdigest()[:32]
