"""JSON access records, written so that traffic never waits for them."""

import collections
import json
import os
import select
import threading
import time

from channelsvc.background import Task

MAX_QUEUED = 8192
_BATCH_SECONDS = 0.05


class AccessLog:
    """Queues records for a thread, and drops them when it falls behind."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._queue = collections.deque[tuple[float, dict[str, object]]]()
        self._writing = threading.Lock()
        self._partial_line = False
        # One counter for each thread, so that neither needs a lock.
        self._not_queued = self._not_written = 0
        self._task = Task("Writing access records", self._write_queue)
        self._task.start()

    @property
    def dropped(self) -> int:
        return self._not_queued + self._not_written

    def add(self, record: dict[str, object]) -> None:
        if len(self._queue) >= MAX_QUEUED:
            self.skip()
            return
        self._queue.append((time.time(), record))
        if len(self._queue) == 1:  # Otherwise a write is due, or under way.
            self._task.trigger(_BATCH_SECONDS)

    def skip(self) -> None:
        """Count a record that is left out."""
        self._not_queued += 1

    def flush(self, seconds: float) -> None:
        """Give the thread a moment to catch up, before the process ends."""
        deadline = time.monotonic() + seconds
        while self._queue or self._writing.locked():
            if time.monotonic() > deadline:
                return
            time.sleep(0.002)

    def _write_queue(self) -> None:
        lines = b""
        with self._writing:
            while self._queue:
                line = _format(*self._queue.popleft())
                # Workers share the file, and a longer write could interleave.
                if len(lines) + len(line) >= select.PIPE_BUF:
                    self._write(lines)
                    lines = b""
                lines += line
            if lines:
                self._write(lines)

    def _write(self, lines: bytes) -> None:
        # A full disk can cut a line short; do not glue the next one to it.
        data = b"\n" + lines if self._partial_line else lines
        try:
            written = os.write(self._descriptor, data)
        except OSError:
            self._not_written += lines.count(b"\n")
            return
        self._partial_line = not data[:written].endswith(b"\n")
        self._not_written += data[written:].count(b"\n")


def _format(when: float, record: dict[str, object]) -> bytes:
    seconds, micro = divmod(round(when * 1e6), 10**6)
    moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    stamped = {"time": f"{moment}.{micro // 1000:03d}+00:00", **record}
    return json.dumps(stamped, separators=(",", ":")).encode() + b"\n"
