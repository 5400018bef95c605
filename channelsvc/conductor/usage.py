"""Stores hosts' usage, sends it as notifications, and deletes it when old."""

from collections.abc import Callable
import dataclasses
import datetime
import logging
import time

from channelsvc import audit
from channelsvc.conductor.sync.inventory_sync import retried
from channelsvc.db.engine import Database
from channelsvc.db.observed import usage
from channelsvc.model.usage import DailyUsage
from channelsvc.model.wire.usage import UsageReport

LOG = logging.getLogger(__name__)

#: Notifications between two marks, and so the most that a crash repeats.
_BATCH = 100
#: Files are remembered this much longer than their reports are taken, so that
#: a conductor whose clock is behind cannot count one again.
_MARGIN = datetime.timedelta(days=2)


@dataclasses.dataclass
class UsageStore:
    """Any conductor stores reports. The leader deletes, in :meth:`step`."""

    #: Seconds between steps.
    interval = 3600.0

    database: Database
    #: 0 means for ever.
    retention_days: int
    #: Totals are kept until they have gone out as notifications.
    keep_unsent: bool = False
    clock: Callable[[], float] = time.time

    def add(self, report: UsageReport) -> None:
        if report.date >= self._first_day():
            retried(self.database.write)(lambda x: usage.store(x, report))
        else:
            LOG.warning(
                "Dropping the usage of %s from host %r: it is older than "
                "[metering] retention_days. Check that host's clock",
                report.date,
                report.host,
            )

    def reset(self) -> None:
        """Do nothing: each step starts from what SQL has."""

    def step(self) -> bool:
        """Delete a day at a time, to keep each transaction short."""
        if not self.retention_days:
            return False
        first, write = self._first_day(), self.database.write
        return write(
            lambda x: usage.delete_oldest(x, first, self.keep_unsent)
        ) or write(lambda x: usage.forget_oldest_files(x, first - _MARGIN))

    def _first_day(self) -> datetime.date:
        if not self.retention_days:
            return datetime.date.min
        now = datetime.datetime.fromtimestamp(self.clock(), datetime.UTC)
        return now.date() - datetime.timedelta(days=self.retention_days)


@dataclasses.dataclass
class UsageNotifier:
    """Sends each total that has grown, at least once.

    A notification holds the day's total and not an increase, so a repeat or a
    second leader does no harm.
    """

    database: Database
    trail: audit.Audit
    #: Seconds between rounds.
    interval: float

    def __post_init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # A round goes through the totals once, however fast they grow.
        self._last: DailyUsage | None = None

    def step(self) -> bool:
        with self.database.reading() as connection:
            batch = usage.unsent(connection, self._last, _BATCH)
        if batch:
            self.trail.deliver(
                audit.event("usage", "update", each, id=each.marker)
                for each in batch
            )
            self.database.write(lambda x: usage.mark_sent(x, batch))
        self._last = batch[-1] if len(batch) == _BATCH else None
        return self._last is not None
