"""Sending messages and file descriptors over a blocking unix stream socket."""

import array
from collections.abc import Callable, Iterable, Sequence
import contextlib
import os
import select
import socket
import struct
from typing import Any, TypeVar

from channelsvc.host import codec
from channelsvc.host.codec import Message
from channelsvc.host.paths import Directory
from channelsvc.host.stall import Stall

_Result = TypeVar("_Result")

VERSION = 1
#: Version, number of descriptors, length of the JSON that follows.
HEADER = struct.Struct("!HHI")
MAX_BYTES = 256 * 2**20
#: The kernel passes at most 253 at a time.
MAX_DESCRIPTORS = 128
#: Stands for a descriptor that the receiver had no room for.
LOST = -1


@codec.message("Done")
class Done:
    """Answers a request that has no other answer."""


@codec.message("Refused")
class RefusalReply:
    """Answers a request that changed nothing."""

    reason: str


class ConnectionBroken(ConnectionError):
    """The peer closed, timed out or sent nonsense. Discard the socket."""


class Rejected(ValueError):
    """The peer understood a request and refused it."""


def chunks(
    items: Sequence[Message], size: int = MAX_DESCRIPTORS
) -> list[Sequence[Message]]:
    """Split items into parts that each fit in one message."""
    return [items[at : at + size] for at in range(0, len(items), size)]


def close_all(descriptors: Iterable[int]) -> None:
    """Close descriptors that came with a message."""
    for descriptor in descriptors:
        if descriptor != LOST:
            os.close(descriptor)


def encode(message: object, descriptors: int = 0) -> bytes:
    """Return a message's frame."""
    body = codec.encode(message)
    return HEADER.pack(VERSION, descriptors, len(body)) + body


class FramedSocket:
    """A socket that carries messages. It never reads ahead, so poll works."""

    def __init__(
        self,
        sock: socket.socket,
        timeout: float | None,
        watch: Callable[[], Stall] | None = None,
    ) -> None:
        """With ``watch``, time-outs pass until it finds the peer hung."""
        sock.settimeout(timeout)
        self._watch = watch
        self.socket = sock

    def fileno(self) -> int:
        return self.socket.fileno()

    def close(self) -> None:
        self.socket.close()

    def poll(self, event: int, timeout: float | None) -> bool:
        """Wait for ``POLLIN`` or ``POLLOUT``; return False on a time-out."""
        poller = select.poll()
        poller.register(self.socket, event)
        return bool(poller.poll(None if timeout is None else timeout * 1000))

    def send(self, message: object, descriptors: Sequence[int] = ()) -> None:
        """Send a message with copies of the descriptors."""
        frame, sock = encode(message, len(descriptors)), self.socket
        try:
            sent = 0
            if descriptors:
                sent = self._wait(socket.send_fds, sock, [frame], descriptors)
            while self._watch and sent < len(frame):
                sent += self._wait(sock.send, memoryview(frame)[sent:])
            if sent < len(frame):
                sock.sendall(memoryview(frame)[sent:])
        except OSError as error:
            raise ConnectionBroken(f"cannot send: {error}") from error

    def receive(self, *expected: type[Message]) -> tuple[Message, list[int]]:
        """Return the next message, and descriptors that the caller owns."""
        descriptors: list[int] = []
        try:
            header = self._read(HEADER.size, descriptors)
            version, count, length = HEADER.unpack(header)
            if version != VERSION:
                raise OSError(f"the peer speaks {version}, not {VERSION}")
            if length > MAX_BYTES or count > MAX_DESCRIPTORS:
                raise OSError(f"{length} bytes, {count} descriptors: too many")
            message = codec.decode(self._read(length, descriptors), expected)
            if len(descriptors) > count:
                raise OSError("more descriptors came than were announced")
        except (OSError, codec.Malformed) as error:
            close_all(descriptors)
            raise ConnectionBroken(str(error)) from error
        return message, descriptors + [LOST] * (count - len(descriptors))

    def call(
        self,
        request: object,
        answer: type[Message],
        descriptors: Sequence[int] = (),
    ) -> Message:
        """Send a request, and return an answer that has no descriptors."""
        self.send(request, descriptors)
        reply, unwanted = self.receive(answer, RefusalReply)
        close_all(unwanted)
        if isinstance(reply, RefusalReply):
            raise Rejected(reply.reason)
        assert isinstance(reply, answer)
        return reply

    def _wait(self, call: Callable[..., _Result], *arguments: Any) -> _Result:
        stall = None
        while True:
            try:
                return call(*arguments)
            except TimeoutError:
                if self._watch is None:
                    raise
                stall = stall or self._watch()
                if stall.is_hung(self.socket.gettimeout() or 0):
                    raise

    def _read(self, size: int, descriptors: list[int]) -> bytes:
        data = bytearray()
        while len(data) < size:
            part, extras, _, _ = self._wait(
                self.socket.recvmsg,
                min(size - len(data), 2**18),
                socket.CMSG_SPACE(4 * MAX_DESCRIPTORS),
                socket.MSG_CMSG_CLOEXEC,
            )
            for _, kind, packed in extras:
                if kind == socket.SCM_RIGHTS:
                    descriptors.extend(array.array("i", packed))
            if not part:
                raise OSError("the peer closed the connection")
            data += part
        return bytes(data)


def connect(directory: str, name: str, timeout: float) -> FramedSocket:
    """Connect to the socket called ``name`` in a directory."""
    with contextlib.closing(Directory(directory)) as opened:
        return FramedSocket(opened.connect(name, timeout), timeout)
