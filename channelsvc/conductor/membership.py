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
from channelsvc.db.observed import leases, members

#: Seconds after which the row of a conductor that was killed is deleted.
_KEEP = 3600.0


class Membership:
    """A lease for each conductor, which gives its release and its state.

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
        leads, names = self._leadership.held(), self._members
        if leads:
            names |= {self._name}
        return Share(self._name, names, leads)

    def renew(self, state: members.State = "whole") -> None:
        """Stay a member, and learn who the others are.

        :param state: with ``standby`` or ``failing``, this conductor tries to
            follow its share, but the others follow those networks too.
        """
        now = self._clock()
        with self._database.reading() as connection:
            rows = members.every(connection)
            leader = leases.holder(connection, lease.NAME, now)
        own = members.Member(
            self._name, self._release, state, now + lease.DURATION
        )
        with self._database.writing() as connection:
            members.put(connection, own)
            dead = {x.name for x in rows if x.expires_at < now - _KEEP}
            members.delete(connection, dead - {self._name})
        self._joined = True
        peers = {
            x.name: x.state not in members.NOT_POLLING
            for x in rows
            if x.expires_at > now and x.release == self._release
        }
        peers[self._name] = True
        if leader is None or _name(leader) in peers:
            self._members = frozenset(x for x in peers if peers[x])
        else:
            self._members = frozenset()

    def leave(self) -> None:
        """Let the others take this conductor's share at once."""
        self._members = frozenset()
        if self._joined:
            with self._database.writing() as connection:
                members.delete(connection, [self._name])
            self._joined = False


def _name(holder: str) -> str:
    return hashlib.sha256(holder.encode()).hexdigest()[:32]
