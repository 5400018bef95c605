"""Keeping an up-to-date picture of the host's named namespaces."""

import collections
from collections.abc import Callable, Iterable
import contextlib
import errno
import logging
import os
import select
import threading
import time

from channelsvc.agent.sites import namespaces, netlink, site
from channelsvc.agent.sites.inotify import DirectoryWatch
from channelsvc.host import netns

LOG = logging.getLogger(__name__)

#: Seconds between checks for what events may have missed.
CHECK_INTERVAL = 5.0
# Each check compares every name's inode, and reads this many in full.
_READ_PER_CHECK = 20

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
        # By anchor, then by namespace: a port can move between two routers.
        self._sites: dict[str, dict[str, site.Site]] = {}
        self._numbers: dict[str, int] = {}
        self._named: dict[int, set[str]] = {}
        self._broken: set[str] = set()
        self._unread: collections.deque[str] = collections.deque()
        self._resources = contextlib.ExitStack()
        self._thread = threading.Thread(
            target=self._run, name="watcher", daemon=True
        )

    def namespace(self, name: str) -> site.Namespace | None:
        return self._namespaces.get(name)

    def anchors(self) -> set[str]:
        with self._lock:
            return set(self._sites)

    def sites(self, anchors: Iterable[str]) -> list[site.Site]:
        with self._lock:
            return [
                found
                for anchor in anchors
                for found in self._sites.get(anchor, {}).values()
            ]

    def start(self) -> None:
        """Read every namespace, then follow them."""
        with contextlib.ExitStack() as stack:
            try:
                self._events = stack.enter_context(
                    contextlib.closing(netlink.Events())
                )
            except PermissionError:
                raise OSError(
                    "cannot watch network namespaces: run the agent as root, "
                    "with CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_NET_BROADCAST"
                ) from None
            self._kernel = stack.enter_context(netlink.Connection())
            self._names = stack.enter_context(
                contextlib.closing(DirectoryWatch(netns.DIRECTORY))
            )
            # Polling it tells of mounts: a name appears before its mount.
            self._mounts = stack.enter_context(
                open("/proc/thread-self/mountinfo", "rb")
            )
            self._interrupt = os.eventfd(0)
            stack.callback(os.close, self._interrupt)
            self._read(self._everything())
            self._resources = stack.pop_all()
        self._thread.start()

    def stop(self) -> None:
        if self._thread.is_alive():
            os.eventfd_write(self._interrupt, 1)
            self._thread.join()
        self._resources.close()

    def _run(self) -> None:
        poller = select.poll()
        poller.register(self._mounts, select.POLLPRI)
        for source in (self._events, self._names, self._interrupt):
            poller.register(source, select.POLLIN)
        check_at = time.monotonic() + CHECK_INTERVAL
        while True:
            left = max(0, check_at - time.monotonic())
            ready = dict(poller.poll(left * 1000))
            if self._interrupt in ready:
                return
            try:
                if time.monotonic() >= check_at:
                    check_at = time.monotonic() + CHECK_INTERVAL
                    self._read(self._suspects())
                self._read(self._heard_of(ready))
            except Exception:
                LOG.exception("Could not follow the namespaces")
                time.sleep(1)

    def _heard_of(self, ready: dict[int, int]) -> set[str]:
        names: set[str] = set()
        if self._mounts.fileno() in ready:
            names |= self._broken
            if self._names.renew():
                return self._everything()
        if self._names.fileno() in ready:
            if (changed := self._names.read()) is None:
                return self._everything()
            names |= changed
        if self._events.fileno() in ready:
            if (numbers := self._events.read()) is None:
                return self._everything()
            for number in numbers:
                names.update(self._named.get(number, ()))
        return names

    def _everything(self) -> set[str]:
        names = set(self._namespaces)
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            # Other names cannot be in a plan, nor be put in a report.
            names.update(filter(str.isprintable, os.listdir(netns.DIRECTORY)))
        return names

    def _suspects(self) -> set[str]:
        names = set(self._broken)
        for name in self._everything():
            known = self._namespaces.get(name)
            try:
                if (
                    not known
                    or known.inode != os.stat(namespaces.path(name)).st_ino
                ):
                    names.add(name)
            except OSError:
                names.add(name)
        if not self._unread:
            self._unread.extend(self._namespaces)
        for _ in range(min(_READ_PER_CHECK, len(self._unread))):
            names.add(self._unread.popleft())
        return names

    def _read(self, names: Iterable[str]) -> None:
        for name in filter(str.isprintable, names):
            now, number = self._look(name)
            self._renumber(name, number)
            before = self._namespaces.get(name)
            if now != before:
                self._on_change(name, *self._replace(name, before, now))

    def _look(self, name: str) -> tuple[site.Namespace | None, int | None]:
        try:
            with namespaces.opened(name) as descriptor:
                # Identify it first, so that no change falls in between.
                number = self._kernel.identify(descriptor)
                return namespaces.look(name, descriptor), number
        except OSError as error:
            if not os.path.lexists(namespaces.path(name)):
                return None, None
            before = self._namespaces.get(name)
            if before and error.errno not in (*_FAULTS, errno.ENOENT):
                # Being short of descriptors, say, is no reason to close its
                # listeners. The periodic check comes back to it.
                LOG.warning("Cannot read namespace %s: %s", name, error)
                self._unread.appendleft(name)
                return before, self._numbers.get(name)
            fault = _FAULTS.get(error.errno or 0, error.strerror or str(error))
            return site.Namespace(name, 0, fault=fault), None

    def _renumber(self, name: str, number: int | None) -> None:
        if (old := self._numbers.pop(name, None)) is not None:
            self._named[old].discard(name)
            if not self._named[old]:
                del self._named[old]
        if number is not None:
            self._numbers[name] = number
            self._named.setdefault(number, set()).add(name)

    def _replace(
        self,
        name: str,
        before: site.Namespace | None,
        now: site.Namespace | None,
    ) -> tuple[set[str], set[str]]:
        old = site.find(before) if before else {}
        new = site.find(now) if now else {}
        self._broken.discard(name)
        with self._lock:
            if now is None:
                del self._namespaces[name]
            else:
                self._namespaces[name] = now
                if now.fault:
                    self._broken.add(name)
            for anchor in old:
                del self._sites[anchor][name]
                if not self._sites[anchor]:
                    del self._sites[anchor]
            for anchor, found in new.items():
                self._sites.setdefault(anchor, {})[name] = found
        return set(old), set(new)
