"""Load balancers, which name their clients with PROXY protocol version 2."""

from collections.abc import Iterable
import ipaddress

from channelsvc.host import proxy_v2
from channelsvc.proxy.peer import Peer


class Balancers:
    """The addresses whose word on a client's address is believed."""

    def __init__(self, cidrs: Iterable[str]) -> None:
        try:
            self._networks = [ipaddress.ip_network(each) for each in cidrs]
        except ValueError as error:
            raise ValueError(f"[proxy] load_balancers: {error}") from None

    def __contains__(self, source: str) -> bool:
        if not self._networks:
            return False
        address = ipaddress.ip_address(source)
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in each for each in self._networks)


async def read_source(balancer: Peer) -> tuple[str, int] | None:
    """Read a header and no more. Return its client, if it names one.

    :raises ValueError: if the connection does not start with one.
    """
    header = b""
    while missing := proxy_v2.length(header) - len(header):
        if not (piece := await balancer.read(missing)):
            raise ConnectionAbortedError
        header += piece
        if len(header) == proxy_v2.FIXED_BYTES and not proxy_v2.is_local(
            header
        ):
            proxy_v2.body_length(header)  # Before its length is believed.
    return proxy_v2.parse_source(header)
