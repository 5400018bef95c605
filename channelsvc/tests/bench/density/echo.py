"""A backend that sends back all that it hears, and so who it was told called.

Run as ``python echo.py DIRECTORY``. Each stream protocol also has a unix
socket in that directory, for proxies that live in a network's namespace.
"""

import asyncio
import pathlib
import sys
from typing import Any

HOST = "127.0.0.1"
PORTS = {"http": 7080, "tcp": 7081, "udp": 7082}


class _Stream(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.heard = b""

    def data_received(self, data: bytes) -> None:
        self.transport.write(data)


class _Http(_Stream):
    def data_received(self, data: bytes) -> None:
        self.heard += data
        if self.heard.endswith(b"\r\n\r\n"):
            body, self.heard = self.heard, b""
            self.transport.write(
                b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b"
                % (len(body), body)
            )


class _Datagrams(asyncio.DatagramProtocol):
    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def datagram_received(self, data: bytes, sender: Any) -> None:
        self.transport.sendto(data, sender)


async def _serve(directory: pathlib.Path) -> None:
    loop = asyncio.get_running_loop()
    await loop.create_datagram_endpoint(_Datagrams, (HOST, PORTS["udp"]))
    for name, protocol in (("http", _Http), ("tcp", _Stream)):
        await loop.create_unix_server(protocol, directory / f"{name}.sock")
        await loop.create_server(protocol, HOST, PORTS[name])
    await loop.create_future()


if __name__ == "__main__":
    asyncio.run(_serve(pathlib.Path(sys.argv[1])))
