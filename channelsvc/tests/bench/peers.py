"""Debian's HAProxy, nginx and iperf3, as peers and as backends."""

from collections.abc import Callable, Iterator
import contextlib
import pathlib

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox.topology import Namespace
from channelsvc.tests import daemon

#: The backend's ports. The second expects a PROXY header.
WEB_PORT = 9000
PROXIED_WEB_PORT = 9001


def _start(
    name: str,
    command: list[str],
    directory: pathlib.Path,
    namespace: Namespace | None,
    ready: Callable[[], bool],
) -> set[int]:
    server = daemon.Daemon(
        name,
        namespace.command(*command) if namespace else command,
        directory,
        ready=ready,
    )
    server.start()
    assert server.pid
    return {server.pid}


def haproxy(
    directory: pathlib.Path,
    name: str,
    proxies: str,
    namespace: Namespace | None = None,
) -> set[int]:
    """Start one thread of HAProxy, set up for speed."""
    path = directory / f"{name}.cfg"
    socket = directory / f"{name}.ready"
    path.write_text(
        f"""\
global
    nbthread 1
    maxconn 4096
    tune.pipesize 1048576
    stats socket {socket}
defaults
    timeout connect 5s
    timeout client 1h
    timeout server 1h
{proxies}
"""
    )
    command = ["haproxy", "-db", "-f", str(path)]
    return _start(name, command, directory, namespace, socket.exists)


def nginx(
    directory: pathlib.Path,
    name: str,
    blocks: str,
    namespace: Namespace | None,
) -> set[int]:
    """Start nginx as one process."""
    # It writes this once it listens.
    pid_file = directory / f"{name}.ready"
    path = directory / f"{name}.conf"
    path.write_text(
        f"""\
load_module /usr/lib/nginx/modules/ngx_stream_module.so;
daemon off;
master_process off;
pid {pid_file};
events {{ worker_connections 16384; multi_accept on; }}
{blocks}
"""
    )
    command = ["nginx", "-e", "stderr", "-c", str(path)]
    return _start(name, command, directory, namespace, pid_file.exists)


def nginx_http(
    directory: pathlib.Path,
    name: str,
    servers: str,
    namespace: Namespace | None = None,
) -> set[int]:
    """Start nginx as a web server that keeps connections and no log."""
    temporary = "".join(
        f"{kind}_temp_path {directory}/nginx-{kind};"
        for kind in ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
    )
    blocks = f"""\
http {{
    {temporary}
    access_log off;
    keepalive_requests 1000000000;
{servers}
}}"""
    return nginx(directory, name, blocks, namespace)


def nginx_backend(directory: pathlib.Path, namespace: Namespace) -> set[int]:
    """Answer 200 to any path, and name the caller at ``/caller``."""
    servers = f"""\
    client_header_timeout 1h;
    server {{
        listen {WEB_PORT} backlog=4096;
        listen {PROXIED_WEB_PORT} backlog=4096 proxy_protocol;
        location / {{ return 200 "ok\\n"; }}
        location /caller {{
            return 200 "$proxy_protocol_addr$http_x_channel_instance_id";
        }}
    }}"""
    return nginx_http(directory, "web", servers, namespace)


def double_hop(
    directory: pathlib.Path, site: Namespace, port: int, rules: str
) -> set[int]:
    """Start an HAProxy in a network, and the host's that it forwards to.

    The first cannot reach a backend itself. The second applies ``rules``, and
    both take the options among them.
    """
    path = directory / f"hop{port}.sock"
    options = "".join(
        line + "\n" for line in rules.splitlines() if line.startswith("option")
    )
    outer = f"listen host\nbind unix@{path} accept-proxy\n{rules}"
    inner = (
        f"listen network\nbind {LINK_LOCAL_IPV4}:{port}\n{options}"
        f"server host unix@{path} send-proxy-v2"
    )
    return haproxy(directory, f"host{port}", outer) | haproxy(
        directory, f"network{port}", inner, site
    )


@contextlib.contextmanager
def iperf3(
    directory: pathlib.Path, namespace: Namespace, port: int
) -> Iterator[None]:
    """Serve one test. A server that has had one may refuse the next."""
    command = ["iperf3", "--server", "--forceflush", f"--port={port}"]
    server = daemon.Daemon("iperf3", namespace.command(*command), directory)
    server.log.unlink(missing_ok=True)
    server.ready = lambda: "listening" in server.log.read_text()
    server.start()
    try:
        yield
    finally:
        server.kill()
