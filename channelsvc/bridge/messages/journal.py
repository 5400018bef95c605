"""A file of the calls in progress, for the next bridge process to read.

The broker forgets a call once its guest has it. If the bridge then died,
nobody could tell the caller, who might wait for half an hour. The file need
only outlive the process, so it is never synced.
"""

import dataclasses
import json
import logging
import os

from channelsvc.bridge.messages.envelope import ReturnAddress

LOG = logging.getLogger(__name__)

_SPARE_LINES = 1024


@dataclasses.dataclass(slots=True)
class Call:
    """A call that awaits its reply."""

    bus: str
    caller: ReturnAddress
    #: When the caller gives up, in seconds since the epoch.
    deadline: float
    #: A caller that has not asked for heartbeats crashes on one.
    wants_heartbeat: bool = False


class Journal:
    """A line for each call that begins or ends, rewritten now and then."""

    def __init__(self, path: str) -> None:
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
        self._descriptor = os.open(path, flags, 0o600)
        self._open: dict[ReturnAddress, Call] = {}
        self._lines = 0
        self._failing = False
        with open(self._descriptor, "rb", closefd=False) as lines:
            for line in lines:
                self._replay(line)
        self._rewrite()

    def unfinished(self) -> list[Call]:
        return list(self._open.values())

    def begin(self, call: Call) -> None:
        self._open[call.caller] = call
        self._append(_line(call.caller, call.bus, call.deadline))

    def end(self, caller: ReturnAddress) -> None:
        if self._open.pop(caller, None) is None:
            return
        if self._lines > _SPARE_LINES + 2 * len(self._open):
            self._rewrite()
        else:
            self._append(_line(caller))

    def close(self) -> None:
        os.close(self._descriptor)

    def _replay(self, line: bytes) -> None:
        try:
            queue, message_id, *rest = json.loads(line)
            caller = ReturnAddress(str(queue), str(message_id))
            if rest:
                self._open[caller] = Call(str(rest[0]), caller, float(rest[1]))
            else:
                self._open.pop(caller, None)
        except (ValueError, TypeError, IndexError):
            LOG.warning("Skipping a damaged line in the journal of calls")

    def _rewrite(self) -> None:
        # In place, since the directory may no longer be writable.
        os.ftruncate(self._descriptor, 0)
        self._lines = 0
        self._append(
            b"".join(
                _line(each.caller, each.bus, each.deadline)
                for each in self._open.values()
            )
        )

    def _append(self, data: bytes) -> None:
        self._lines += data.count(b"\n")
        try:
            os.write(self._descriptor, data)
        except OSError as error:
            # A full disk must not stop calls.
            if not self._failing:
                LOG.error("Cannot write the journal of calls: %s", error)
            self._failing = True
        else:
            self._failing = False


def _line(caller: ReturnAddress, *rest: object) -> bytes:
    fields = [caller.queue, caller.message_id, *rest]
    return json.dumps(fields).encode() + b"\n"
