"""An object in a process of its own, so that it has a core's worth of GIL."""

from collections.abc import Callable
import gc
import multiprocessing
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

Held = TypeVar("Held")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class Remote(Generic[Held]):
    """A failure ends the process with its traceback, and raises here."""

    def __init__(self, build: Callable[[], Held]) -> None:
        self._pipe, theirs = multiprocessing.Pipe()

        def serve() -> None:
            gc.freeze()
            held = build()
            while True:
                method, arguments, options = theirs.recv()
                theirs.send(method(held, *arguments, **options))

        self._process = multiprocessing.get_context("fork").Process(
            target=serve, daemon=True
        )
        self._process.start()
        theirs.close()
        assert self._process.pid
        self.pid = self._process.pid

    def begin(
        self,
        method: Callable[Concatenate[Held, Arguments], Result],
        /,
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Callable[[], Result]:
        """Start a call, and return what waits for its result."""
        self._pipe.send((method, arguments, options))
        return self._result

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _result(self) -> Any:
        try:
            return self._pipe.recv()
        except EOFError:
            raise RuntimeError("a process of the benchmark failed") from None
