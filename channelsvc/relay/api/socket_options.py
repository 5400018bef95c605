"""The socket options that the relay relies on."""

from collections.abc import Callable
import contextlib
import socket
import struct

from channelsvc.host import ticket

# Linux's numbers, which Python does not name in every release.
IP_PKTINFO = 8
SO_RCVBUFFORCE = 33
TCP_SAVE_SYN = 27
TCP_SAVED_SYN = 28

LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
BACKLOG = 4096
DATAGRAM_QUEUE_BYTES = 2 * 2**20

#: ``SO_LINGER`` values: whether ``close`` resets the peer.
CLOSE_RESETS = struct.pack("ii", 1, 0)
CLOSE_FINISHES = struct.pack("ii", 0, 0)

#: Returns what is wrong with a socket, if anything.
Check = Callable[[socket.socket], str | None]


def prepare(sock: socket.socket) -> None:
    """Set a listener's options. Call it before ``bind``.

    Accepted connections inherit them, which saves seven system calls each.
    """
    sock.setblocking(False)
    if sock.family == socket.AF_INET6:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    if sock.type == socket.SOCK_STREAM:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # 2 keeps the Ethernet header too, which has the sender's MAC.
        sock.setsockopt(socket.IPPROTO_TCP, TCP_SAVE_SYN, 2)
        enable_keepalive(sock)
        return
    sock.setsockopt(*_pktinfo_option(sock), 1)
    for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
        sock.setsockopt(socket.SOL_SOCKET, option, DATAGRAM_QUEUE_BYTES)
    # Without privileges, net.core.rmem_max caps the size.
    with contextlib.suppress(PermissionError):
        sock.setsockopt(
            socket.SOL_SOCKET, SO_RCVBUFFORCE, DATAGRAM_QUEUE_BYTES
        )


def dial_sockets(source: str) -> tuple[socket.socket, ...]:
    """Return a dialer's sockets. Call it inside the site's namespace.

    From the first two the relay makes more, over the loopback device, which
    must be up. Through the third it reads the site's routes and neighbours.
    """
    family = socket.AF_INET6 if ":" in source else socket.AF_INET
    with contextlib.ExitStack() as undo:
        listener = undo.enter_context(socket.socket(family))
        spare = undo.enter_context(socket.socket(family))
        routes = undo.enter_context(
            socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
        )
        # The new sockets inherit these. Without SO_REUSEADDR, one could keep
        # a channel from listening on the port that it happens to have.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        enable_keepalive(listener)
        listener.bind((LOOPBACK[family], 0))
        undo.pop_all()
    return listener, spare, routes


def tunnel_listener(address: str, port: int) -> socket.socket:
    """Return a socket that listens for tunnels on a literal address."""
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        prepare(sock)
        sock.setsockopt(socket.IPPROTO_TCP, TCP_SAVE_SYN, 0)
        sock.bind((address, port))
        sock.listen(BACKLOG)
    except OSError:
        sock.close()
        raise
    return sock


def enable_keepalive(sock: socket.SocketType) -> None:
    """Notice a dead TCP peer in two minutes, and reset it if we crash.

    If a dying relay sent a FIN, a truncated stream would look complete.
    """
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, CLOSE_RESETS)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 10)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 6)


def refuse_tunnel(sock: socket.SocketType, result: ticket.Result) -> None:
    """Send a result other than OK, and close."""
    with contextlib.suppress(OSError):
        sock.send(ticket.encode_result(result))
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, CLOSE_FINISHES)
        sock.recv(ticket.MAX_TICKET_BYTES)  # Unread bytes would cause a reset.
    sock.close()


def descriptor_error(descriptor: int, check: Check) -> str | None:
    """Return what a check finds wrong with a descriptor, and leave it open."""
    try:
        sock = socket.socket(fileno=descriptor)
    except (OSError, ValueError):
        return "the descriptor is not a socket"
    try:
        return check(sock)
    finally:
        sock.detach()


def tunnel_listener_error(sock: socket.socket) -> str | None:
    if sock.family not in LOOPBACK or not _is_listening(sock):
        return "the socket is not listening for TCP"
    return None


def unix_listener_error(sock: socket.socket) -> str | None:
    if sock.family != socket.AF_UNIX or not _is_listening(sock):
        return "the socket is not a listening unix socket"
    return None


def dial_socket_error(sock: socket.socket, source: str) -> str | None:
    """Return why a socket cannot be one of a dialer's first two, if so."""
    try:
        socket.inet_pton(sock.family, source)
    except OSError:
        return f"{source!r:.80} is not an address of the socket's family"
    return None if sock.type == socket.SOCK_STREAM else "the socket is not TCP"


def route_socket_error(sock: socket.socket) -> str | None:
    if (sock.family, sock.proto) != (socket.AF_NETLINK, socket.NETLINK_ROUTE):
        return "the socket is not an rtnetlink socket"
    return None


def listener_error(sock: socket.socket, protocol: str) -> str | None:
    """Return why a socket cannot listen for a channel, if it cannot."""
    if sock.family not in (socket.AF_INET, socket.AF_INET6):
        return "the socket is neither IPv4 nor IPv6"
    if sock.type == socket.SOCK_STREAM and protocol != "udp":
        if not _is_listening(sock):
            return "the socket is not listening"
        prepared = sock.getsockopt(socket.IPPROTO_TCP, TCP_SAVE_SYN)
    elif sock.type == socket.SOCK_DGRAM and protocol in ("udp", "tcp_udp"):
        prepared = sock.getsockopt(*_pktinfo_option(sock))
    else:
        return f"the socket is of the wrong type for a {protocol} channel"
    return None if prepared else "the socket was not prepared"


def _is_listening(sock: socket.socket) -> bool:
    accepts = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
    return sock.type == socket.SOCK_STREAM and bool(accepts)


def _pktinfo_option(sock: socket.socket) -> tuple[int, int]:
    if sock.family == socket.AF_INET6:
        return socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO
    return socket.IPPROTO_IP, IP_PKTINFO
