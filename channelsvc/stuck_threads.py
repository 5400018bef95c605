"""Noticing a thread that is stuck, in a process that otherwise runs.

Time is what ``check`` is told has passed, and not the clock's, so a pause of
the whole process counts against no thread.
"""

from collections.abc import Iterator
import contextlib
import contextvars
import dataclasses
import logging
import sys
import threading
import traceback

from channelsvc.host import systemd

LOG = logging.getLogger(__name__)

#: Seconds between checks.
INTERVAL = 2.5
#: Seconds without progress after which a job is reported.
REPORT_AFTER = 20.0
#: The same, after which systemd is left to replace the process. It is longer
#: than any default time-out of the database, Neutron or Nova.
REPLACE_AFTER = 120.0


@dataclasses.dataclass(eq=False)
class _Job:
    name: str
    vital: bool
    thread: int
    waited: float = 0.0


_jobs: set[_Job] = set()
_reported: set[_Job] = set()
_current = contextvars.ContextVar[_Job | None]("job", default=None)


@contextlib.contextmanager
def watched(name: str, vital: bool = True) -> Iterator[None]:
    """Mark work that must end soon, or call ``progressed`` as it goes.

    :param vital: false for work that rightly waits out a broker's outage,
        which is only logged.
    """
    job = _Job(name, vital, threading.get_ident())
    token = _current.set(job)
    _jobs.add(job)
    try:
        yield
    finally:
        _jobs.remove(job)
        _current.reset(token)


def progressed(*_: object, **__: object) -> None:
    """Note that the caller's job goes on. It can be any library's callback."""
    if job := _current.get():
        job.waited = 0.0


def count(seconds: float = REPORT_AFTER) -> int:
    """Return how many vital jobs have made no progress for that long."""
    return sum(job.vital and job.waited >= seconds for job in _jobs.copy())


def check(seconds: float = INTERVAL) -> None:
    """Count the time since the last check, and report what has changed."""
    jobs = _jobs.copy()
    for job in jobs:
        job.waited += seconds
    stuck = {job for job in jobs if job.waited >= REPORT_AFTER}
    if stuck == _reported:
        return
    for job in _reported - stuck:
        LOG.info("%s is no longer stuck", job.name)
    frames = sys._current_frames()
    for job in stuck - _reported:
        frame = frames.get(job.thread)
        LOG.log(
            logging.ERROR if job.vital else logging.WARNING,
            "%s has been stuck for %d s, at:\n%s",
            job.name,
            job.waited,
            "".join(traceback.format_stack(frame)).rstrip() if frame else "",
        )
    _reported.clear()
    _reported.update(stuck)
    names = ", ".join(sorted({job.name for job in stuck}))
    systemd.notify(f"STATUS=Stuck: {names}" if stuck else "STATUS=")
