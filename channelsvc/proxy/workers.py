"""Threads for calls that may block, shared so that nobody takes them all."""

import asyncio
from collections.abc import Callable
from concurrent import futures
import contextlib
from typing import TypeVar
import weakref

from channelsvc import stuck_threads

Result = TypeVar("Result")


class NoTurn(Exception):
    """The owner's earlier work kept its share of the threads for too long."""


class Workers:
    """A pool of threads, of which one owner uses at most ``share`` at once."""

    def __init__(self, name: str, threads: int, share: int) -> None:
        """:param name: whom the threads wait for, as a log is to say it."""
        self._pool = futures.ThreadPoolExecutor(threads, name)
        self._name = name
        self._share = share
        self._turns = weakref.WeakValueDictionary[str, asyncio.Semaphore]()

    async def run(
        self,
        owner: str,
        work: Callable[[], Result],
        patience: float | None = None,
    ) -> Result:
        """Run ``work`` in the owner's turn. Cancelling skips it if it can.

        :raises NoTurn: if that has not come within ``patience`` seconds.
        """
        turn = self._turns.setdefault(owner, asyncio.Semaphore(self._share))
        loop = asyncio.get_running_loop()

        def release(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(turn.release)

        def watched() -> Result:
            # Not vital: replacing the process would end open connections.
            with stuck_threads.watched(f"Asking {self._name}", vital=False):
                return work()

        try:
            async with asyncio.timeout(patience):
                await turn.acquire()
        except TimeoutError:
            raise NoTurn from None
        job = self._pool.submit(watched)
        # Not when the caller gives up: the thread is still taken then.
        job.add_done_callback(release)
        return await asyncio.wrap_future(job)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
