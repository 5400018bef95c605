"""Copying bytes between local descriptors and a connection to a guest."""

import contextlib
import os
import select
import socket
import ssl

_READ_BYTES = 64 * 1024
_NOT_YET = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError


def copy(guest: socket.socket, source: int, sink: int | socket.socket) -> None:
    """Copy both ways, and pass on each end of file.

    It is one thread's work, since TLS must not be used from two. It ends
    with the guest's output, or if ``sink`` is a socket, with both directions.

    :raises OSError: if either end breaks off.
    """
    guest.setblocking(False)
    output = sink if isinstance(sink, int) else sink.fileno()
    # A shared terminal or pipe must stay blocking, and takes this much
    # without waiting once it is writable.
    most = select.PIPE_BUF if os.get_blocking(output) else _READ_BYTES
    upward, downward = b"", memoryview(b"")
    sending = receiving = True
    while receiving or (sending and not isinstance(sink, int)):
        ready = _wait(
            (source, select.POLLIN, sending and not upward),
            (guest.fileno(), select.POLLOUT, bool(upward)),
            (guest.fileno(), select.POLLIN, receiving and not downward),
            (output, select.POLLOUT, bool(downward)),
        )
        if sending and not upward and (source, select.POLLIN) in ready:
            with contextlib.suppress(BlockingIOError):
                if not (upward := os.read(source, _READ_BYTES)):
                    sending = False
                    _half_close(guest)
        if upward:
            with contextlib.suppress(*_NOT_YET):
                upward = upward[guest.send(upward) :]
        if downward and (output, select.POLLOUT) in ready:
            with contextlib.suppress(BlockingIOError):
                downward = downward[os.write(output, downward[:most]) :]
        if receiving and not downward:
            # A read is larger than a TLS record, so none is left half read.
            with contextlib.suppress(*_NOT_YET):
                if not (downward := memoryview(guest.recv(_READ_BYTES))):
                    receiving = False
                    if not isinstance(sink, int):
                        _half_close(sink)


def _half_close(sock: socket.socket) -> None:
    # SSLSocket's own method would stop decrypting what still arrives.
    with contextlib.suppress(OSError):
        socket.socket.shutdown(sock, socket.SHUT_WR)


def _wait(*interests: tuple[int, int, bool]) -> set[tuple[int, int]]:
    """Wait for one of the wanted events. A hang-up counts as any."""
    masks: dict[int, int] = {}
    for descriptor, event, wanted in interests:
        if wanted:
            masks[descriptor] = masks.get(descriptor, 0) | event
    poll = select.poll()
    for descriptor, mask in masks.items():
        poll.register(descriptor, mask)
    ended = select.POLLHUP | select.POLLERR | select.POLLNVAL
    return {
        (descriptor, event)
        for descriptor, events in poll.poll()
        for event in (select.POLLIN, select.POLLOUT)
        if events & (event | ended)
    }
