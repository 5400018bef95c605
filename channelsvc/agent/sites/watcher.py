"""Tracks the host's named namespaces, and the sites in them."""

import collections
from collections.abc import Callable, Iterable
import contextlib
import errno
import logging
import os
import select
import threading
import time

from channelsvc.agent.index import Index
from channelsvc.agent.sites import namespaces, netlink, site
from channelsvc.agent.sites.inotify import DirectoryWatch
from channelsvc.background import Task
from channelsvc.host import netns

LOG = logging.getLogger(__name__)

#: Seconds between checks for what events may have missed.
CHECK_INTERVAL = 5.0
# Each check reads this many in full. It also compares every name's inode, if
# the mounts or the directory have changed.
_READ_PER_CHECK = 5

_FAULTS = {
    errno.EINVAL: "its file is not a mounted network namespace; delete it "
    "and make it again",
    errno.EPERM: "the agent lacks the privileges to enter it",
}


class NamespaceWatcher:
    """Follows events in a thread, and holds nothing open in any namespace.

    ``on_change`` gets a changed namespace's name, the anchors of the sites
    that it had, and those of the sites that it has.
    """

    def __init__(
        self, on_change: Callable[[str, set[str], set[str]], None]
    ) -> None:
        self._on_change = on_change
        self._lock = threading.Lock()
        self._namespaces: dict[str, site.Namespace] = {}
        self._by_anchor, self._by_nsid = Index(), Index()
        self._broken: set[str] = set()
        # These may have changed, and reading them has not yet succeeded.
        self._stale: set[str] = set()
        self._unread: collections.deque[str] = collections.deque()
        self._mounts_changed = True
        self._listed: tuple[int, int] | None = None
        self._resources = contextlib.ExitStack()
        self._poller = select.poll()
        self._check_at = time.monotonic() + CHECK_INTERVAL
        self._task = Task("Watching namespaces", self._poll, period=0)

    def namespace(self, name: str) -> site.Namespace | None:
        return self._namespaces.get(name)

    def anchors(self) -> set[str]:
        with self._lock:
            return set(self._by_anchor)

    def sites(self, anchors: Iterable[str]) -> list[site.Site]:
        with self._lock:
            found = [
                (self._namespaces[name], anchor)
                for anchor in anchors
                for name in sorted(self._by_anchor.find([anchor]))
            ]
        return [site.find(each, anchor)[anchor] for each, anchor in found]

    def start(self) -> None:
        """Read every namespace, then follow them."""
        with contextlib.ExitStack() as stack:
            try:
                self._events = stack.enter_context(netlink.Events())
            except PermissionError:
                raise OSError(
                    "cannot watch network namespaces: run the agent as root, "
                    "with CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_NET_BROADCAST"
                ) from None
            self._kernel = stack.enter_context(netlink.Connection())
            self._directory = DirectoryWatch(netns.DIRECTORY)
            stack.callback(self._directory.close)
            # Polled for mounts, as a name appears before it is mounted.
            self._mounts = stack.enter_context(
                open("/proc/thread-self/mountinfo", "rb")
            )
            self._interrupt = os.eventfd(0)
            stack.callback(os.close, self._interrupt)
            self._poller.register(self._mounts, select.POLLPRI)
            for source in (self._events, self._directory, self._interrupt):
                self._poller.register(source, select.POLLIN)
            self._read(self._all_names())
            self._resources = stack.pop_all()
        self._task.start()

    def stop(self) -> None:
        self._task.stop(None, lambda: os.eventfd_write(self._interrupt, 1))
        self._resources.close()

    def _poll(self) -> None:
        left = max(0, self._check_at - time.monotonic())
        ready = dict(self._poller.poll(left * 1000))
        self._mounts_changed |= self._mounts.fileno() in ready
        if time.monotonic() >= self._check_at:
            self._check_at = time.monotonic() + CHECK_INTERVAL
            self._read(self._names_to_recheck())
        self._read(self._names_from_events(ready))

    def _names_from_events(self, ready: dict[int, int]) -> set[str]:
        names: set[str] = set()
        if self._mounts.fileno() in ready:
            names |= self._broken
            if self._directory.renew():
                return self._all_names()
        if self._directory.fileno() in ready:
            if (changed := self._directory.read()) is None:
                return self._all_names()
            names |= changed
        if self._events.fileno() in ready:
            if (nsids := self._events.read()) is None:
                return self._all_names()
            names |= self._by_nsid.find(map(str, nsids))
        return names

    def _all_names(self) -> set[str]:
        return namespaces.names().union(self._namespaces)

    def _names_to_recheck(self) -> set[str]:
        names = self._broken | self._stale
        listed, self._listed = self._listed, _directory_version()
        if self._mounts_changed or listed is None or listed != self._listed:
            self._mounts_changed = True  # Stays so if listing them fails.
            names |= self._replaced_names()
            self._mounts_changed = False
        if not self._unread:
            self._unread.extend(self._namespaces)
        for _ in range(min(_READ_PER_CHECK, len(self._unread))):
            names.add(self._unread.popleft())
        return names

    def _replaced_names(self) -> set[str]:
        names = set()
        for name in self._all_names():
            known = self._namespaces.get(name)
            try:
                inode = os.stat(namespaces.path(name)).st_ino
                if not known or known.inode != inode:
                    names.add(name)
            except OSError:
                names.add(name)
        return names

    def _read(self, names: Iterable[str]) -> None:
        wanted = set(filter(str.isprintable, names))
        retried = wanted & self._stale
        self._stale |= wanted
        for name in wanted:
            # First, so that one that always raises cannot hold up the rest.
            self._stale.discard(name)
            try:
                now = self._read_one(name)
            except OSError as error:
                self._stale.add(name)
                if name not in retried:
                    LOG.warning("Cannot read namespace %s: %s", name, error)
                continue
            if now != self._namespaces.get(name):
                self._replace(name, now)

    def _read_one(self, name: str) -> site.Namespace | None:
        """:raises OSError: if what was last read of it should stand."""
        try:
            with namespaces.opened(name) as descriptor:
                # Subscribe first, so that no change falls in between.
                nsid = self._kernel.nsid(descriptor)
                self._by_nsid.replace(name, [str(nsid)])
                return namespaces.read(name, descriptor)
        except OSError as error:
            exists = os.path.lexists(namespaces.path(name))
            before = self._namespaces.get(name)
            temporary = error.errno not in (*_FAULTS, errno.ENOENT)
            if exists and before and temporary:
                # Being short of descriptors, say, is no reason to close its
                # listeners. The next check comes back to it.
                raise
            self._by_nsid.replace(name, ())
            fault = _FAULTS.get(error.errno or 0, error.strerror or str(error))
            return site.Namespace(name, 0, fault=fault) if exists else None

    def _replace(self, name: str, now: site.Namespace | None) -> None:
        new = site.find(now) if now else {}
        self._broken.discard(name)
        with self._lock:
            old = set(self._by_anchor.keys_of(name))
            self._by_anchor.replace(name, new)
            if now is None:
                del self._namespaces[name]
            else:
                self._namespaces[name] = now
                if now.fault:
                    self._broken.add(name)
        self._on_change(name, old, set(new))


def _directory_version() -> tuple[int, int] | None:
    """Return what changes with the names, or None if they may yet share it."""
    try:
        status = os.stat(netns.DIRECTORY)
    except OSError:
        return None
    # A file system's clock is coarse.
    if abs(time.time() - status.st_ctime) < 1:
        return None
    return status.st_ino, status.st_ctime_ns
