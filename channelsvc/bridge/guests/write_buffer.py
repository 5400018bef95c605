"""Non-blocking writes to a guest."""

import asyncio
from collections.abc import Callable
import dataclasses
import os

from channelsvc.host.meter import Tally


@dataclasses.dataclass(eq=False, repr=False)
class WriteBuffer:
    """Holds what a descriptor cannot take yet.

    A write that fails drops what is held. The owner learns of the broken
    link from its own reading or polling.
    """

    _loop: asyncio.AbstractEventLoop
    _descriptor: int
    _tally: Tally
    _on_empty: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        self._pending = bytearray()
        self._watching = False
        #: How many bytes the descriptor has taken in all.
        self.written = 0
        self.failed = False

    def __len__(self) -> int:
        return len(self._pending)

    def send(self, data: bytes) -> None:
        self._pending += data
        if not self._watching:
            self._flush()

    def clear(self) -> None:
        """Drop what is held. The reader recovers from half a frame."""
        self._pending.clear()
        self.failed = False
        if self._watching:
            self._watching = False
            self._loop.remove_writer(self._descriptor)
            self._loop.call_soon(self._on_empty)

    def _flush(self) -> None:
        try:
            sent = os.write(self._descriptor, self._pending)
        except BlockingIOError:
            sent = 0
        except OSError:
            self.clear()
            self.failed = True
            return
        self.written += sent
        self._tally.bytes_to_guests += sent
        del self._pending[:sent]
        if not self._pending:
            self.clear()
        elif not self._watching:
            self._watching = True
            self._loop.add_writer(self._descriptor, self._flush)
