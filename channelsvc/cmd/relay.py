"""``channelsvc-relay``: start the data plane, or take over a running one.

A child process reads the configuration. oslo's libraries are as large as all
the rest of the relay, and each worker would come to copy much of them.
"""

from collections.abc import Callable, Sequence
import os
import sys
import traceback
from typing import NoReturn

from channelsvc.cmd.relay_start import Start
from channelsvc.host import codec


def main(arguments: Sequence[str] | None = None) -> int:
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        _send_start(arguments, writer)
    os.close(writer)
    # Only now, so that the child reads meanwhile.
    from channelsvc.relay.supervisor import main as supervisor

    with open(reader, "rb") as pipe:
        answer = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        print(
            "channelsvc-relay: reading the configuration was ended by signal",
            -status,
            file=sys.stderr,
        )
        return 1
    if status or not answer:  # It has said why, or has shown the help.
        return status
    start = codec.decode(answer, [Start])
    try:
        if start.log:
            start.log.set_up()
        else:
            start = _read(arguments)
        supervisor.run(
            start.settings, _detach() if start.detach else lambda: None
        )
    except (OSError, ValueError) as error:
        print(f"channelsvc-relay: {error}", file=sys.stderr)
        return 1
    return 0


def _read(arguments: Sequence[str] | None) -> Start:
    from channelsvc.cmd import relay_options

    return relay_options.read(arguments)


def _send_start(arguments: Sequence[str] | None, writer: int) -> NoReturn:
    """Read the configuration, and end as the relay itself should."""
    status = 1
    try:
        with open(writer, "wb") as pipe:
            pipe.write(codec.encode(_read(arguments)))
        status = 0
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
        else:
            status = ending.code or 0
    except Exception:
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
        finally:
            os._exit(status)


def _detach() -> Callable[[], None]:
    """Fork, and return in the child what it calls to let the parent exit."""
    reader, writer = os.pipe()
    if os.fork():
        os.close(writer)
        sys.exit(0 if os.read(reader, 1) else 1)
    os.close(reader)
    os.setsid()
    pipe = os.fdopen(writer, "wb", buffering=0)
    os.register_at_fork(after_in_child=pipe.close)

    def on_ready() -> None:
        with pipe:
            pipe.write(b"1")

    return on_ready


if __name__ == "__main__":
    sys.exit(main())
