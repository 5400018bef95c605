"""Renders the rules that point a backend's redirects back at the channel.

HAProxy runs the frontend's ``http-response`` rules, then the channel's
``http-after-response`` rules, then the frontend's. So the frontend takes
``Location`` apart, the channel says whether it names a backend, and the
frontend rewrites it. No channel needs a pattern of its own.

Most responses have no ``Location``, and ``allow`` spares them these rules. It
skips all that follow in its proxy, so no other response rule may come later.
"""

import collections
from collections.abc import Iterable, Iterator

from channelsvc.agent.backends.addresses import is_literal, unmapped
from channelsvc.agent.haproxy.channel import HttpChannel
from channelsvc.agent.haproxy.render import quoting, servers

_WITHOUT_PORT = r"""'regsub(":\d*$","")'"""
_PATH = """'regsub("^[^/]*//[^/?#]*",""),regsub("[?#].*","")'"""
_AUTHORITY = r"'^(?:[\w.-]+|\[[0-9a-f:.]+\])(?::\d*)?$'"
# HAProxy reads at most 64 words on a line.
_WORDS = 50


def frontend() -> Iterator[str]:
    """Yield the rules that read ``Location``, and those that rewrite it."""
    yield "http-request set-var(txn.host) req.fhdr(host)"
    yield "http-request set-var(txn.path) path"
    yield "acl located var(txn.to) -m found"
    yield (
        "http-response allow if "
        "!{ res.fhdr(location) -m beg -i http:// https:// // } || stale"
    )
    yield (
        "http-response set-var(txn.to) res.fhdr(location),field(3,/),"
        """'regsub("[?#].*",""),regsub(".*@","")',lower"""
    )
    for variable, value, condition in (
        # Where the guest dialled: its Host, or else the address itself.
        ("dialled", "%[dst]:%[dst_port]", ""),
        ("dialled", "[%[dst]]:%[dst_port]", "{ dst -m sub : }"),
        (
            "dialled",
            "%[var(txn.host),lower]",
            f"{{ var(txn.host) -m reg -i {_AUTHORITY} }}",
        ),
    ):
        yield (
            f"http-response set-var-fmt(txn.{variable}) {value} "
            f"if located {condition}"
        ).rstrip()
    yield r"acl has_port var(txn.to) -m reg ':\d+$'"
    for variable, value, condition in (
        ("dialled_host", f"var(txn.dialled),{_WITHOUT_PORT},rtrim(.)", ""),
        ("dialled_port", "dst_port", ""),
        ("to_host", f"var(txn.to),{_WITHOUT_PORT},rtrim(.)", ""),
        # HAProxy would read an address from the start of a longer name.
        (
            "to_address",
            "var(txn.to_host),'ltrim([),rtrim(])'",
            r"{ var(txn.to_host) -m reg '^(?:[\d.]+|\[[0-9a-f:.]+\])$' }",
        ),
        ("to_port", "int(80)", ""),
        ("to_port", "int(443)", "{ res.fhdr(location) -m beg -i https: }"),
        ("to_port", "var(txn.to),field(-1,:),add(0)", "has_port"),
        ("to_implied_port", "var(txn.to_port)", "!has_port"),
        ("to_path", f"res.fhdr(location),{_PATH},url_dec", "!has_port"),
        ("folder", "var(txn.path),url_dec,concat(/)", "!has_port"),
        # The two signs that a backend means itself by the dialled host with
        # no port: it repeats the Host, or only adds a slash to the path.
        (
            "to_itself",
            "bool(1)",
            "{ var(txn.to),strcmp(txn.dialled) eq 0 }",
        ),
        (
            "to_itself",
            "bool(1)",
            "{ var(txn.folder) -m found } "
            "{ var(txn.to_path),strcmp(txn.folder) eq 0 }",
        ),
        (
            "to_channel",
            "var(txn.dialled)",
            "has_port { var(txn.to),strcmp(txn.dialled) eq 0 }",
        ),
    ):
        yield (
            f"http-response set-var(txn.{variable}) {value} "
            f"if located {condition}"
        ).rstrip()
    yield "http-after-response allow if !{ var(txn.to_channel) -m found }"
    yield (
        "http-after-response replace-header Location "
        "'^[^/]*//((?:[^/?#]*@)?)[^/?#]*(.*)' "
        r"'http://\1%[var(txn.to_channel)]\2'"
    )
    yield (
        r"http-after-response replace-header Location '^http(.*)' 'https\1' "
        "if { var(txn.https) -m found }"
    )


def rules(channel: HttpChannel) -> Iterator[str]:
    """Yield the rules that tell whether ``Location`` names a backend."""
    http, ports = channel.http, channel.plan.ports
    hosts = collections.defaultdict[int | None, set[str]](set)
    for server in servers.servers(channel):
        hosts[server.backend.port] |= {
            server.host,
            str(server.address),
        }
    yield "http-after-response allow if !{ var(txn.to) -m found }"
    # Every backend may call itself by a name that it is sent.
    yield "acl to_alias var(txn.to_host),strcmp(txn.dialled_host) eq 0"
    names = [http.tls.server_name] if http.tls and http.tls.server_name else []
    if http.host:
        name, port_text = _split(http.host)
        yield from _hosts("to_host_header", [name])
        names.append(name)
        yield _to_channel(
            f"to_host_header {{ var(txn.to_port) -m int {int(port_text)} }}"
            if port_text
            else "to_host_header { var(txn.to_implied_port) -m found }"
        )
    yield from _hosts("to_alias", names)
    # A server often leaves its port out. But a plain one that sends the
    # guest to https means another server, and a rewrite would make a loop.
    implied = "80 443" if http.tls else "80"
    yield f"acl to_no_port var(txn.to_implied_port) -m int {implied}"
    # On the dialled host, though, port 80 may be Nova's metadata or another
    # channel, so there a missing port is not enough.
    yield _to_channel("to_alias to_no_port { var(txn.to_itself) -m found }")
    if names:
        yield from _hosts("to_name", names)
        yield _to_channel("to_name to_no_port")
    for port in sorted(hosts, key=lambda each: each or 2**16):
        acl = f"to_backend{port or ''}"
        yield from _hosts(acl, hosts[port])
        yield _to_channel(f"{acl} to_no_port")
        if port:
            at_port = f"{{ var(txn.to_port) -m int {port} }}"
            yield _to_channel(f"{acl} {at_port}", f"to_alias {at_port}")
    if None in hosts:
        # Such a backend has each of the channel's ports as its own.
        yield from _acl("to_own_port var(txn.to_port) -m int", map(str, ports))
        own = "to_backend to_own_port", "to_alias to_own_port"
        yield (
            "http-after-response set-var-fmt(txn.to_channel) "
            "%[var(txn.dialled_host)]:%[var(txn.to_port)] "
            f"if {' || '.join(own)}"
        )
        same = "{ var(txn.to_port),sub(txn.dialled_port) eq 0 }"
        yield _to_channel(*(f"{each} {same}" for each in own))


def _to_channel(*conditions: str) -> str:
    return (
        "http-after-response set-var(txn.to_channel) var(txn.dialled) "
        f"if {' || '.join(conditions)}"
    )


def _split(authority: str) -> tuple[str, str]:
    """Return the host, without brackets, and the port, which may be empty."""
    host, colon, port = authority.rpartition(":")
    if not colon or port.endswith("]"):
        host, port = authority, ""
    return host.strip("[]"), port


def _hosts(acl: str, hosts: Iterable[str]) -> Iterator[str]:
    names, addresses = set(), set()
    for host in hosts:
        if is_literal(host):
            addresses.add(str(unmapped(host)))
        else:
            names.add(quoting.word(host.lower().rstrip(".") or "."))
    yield from _acl(f"{acl} var(txn.to_host) -m str --", sorted(names))
    yield from _acl(f"{acl} var(txn.to_address) -m ip", sorted(addresses))


def _acl(start: str, values: Iterable[str]) -> Iterator[str]:
    words = list(values)
    for first in range(0, len(words), _WORDS):
        yield f"acl {start} {' '.join(words[first : first + _WORDS])}"
