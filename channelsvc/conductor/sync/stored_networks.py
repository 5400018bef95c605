"""What SQL holds of every network, without fetching it all at each poll."""

from channelsvc.db.engine import Database
from channelsvc.db.observed import inventory


class StoredNetworks:
    """Fetches only the groups of networks whose checksum has changed.

    Every new copy, binding or backend raises its network's revision, so this
    depends on no clock. A summary's ``read_at`` may be out of date.
    """

    def __init__(self, database: Database) -> None:
        self.summaries: dict[str, inventory.Summary] = {}
        self._database = database
        self._total: inventory.Checksum | None = None
        self._checksums: dict[str, inventory.Checksum] = {}
        self._groups: dict[str, set[str]] = {}

    def refresh(self, everything: bool = False) -> set[str]:
        """Return the networks that may have come, gone or changed."""
        with self._database.reading() as connection:
            total = inventory.checksum(connection)
            if total == self._total and not everything:
                return set()
            checksums = inventory.checksums(connection)
            groups = {
                key
                for key in checksums.keys() | self._checksums.keys()
                if everything or checksums.get(key) != self._checksums.get(key)
            }
            fetched = inventory.summaries(connection, groups)
        self._total, self._checksums = total, checksums
        before = {x for key in groups for x in self._groups.pop(key, ())}
        for key in before - fetched.keys():
            del self.summaries[key]
        self.summaries |= fetched
        for key in fetched:
            self._groups.setdefault(inventory.group_of(key), set()).add(key)
        return before | fetched.keys()
