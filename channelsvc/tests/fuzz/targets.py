"""Each target takes any bytes, and raises only if it finds a fault."""

import argparse
import asyncio
import contextlib
import functools
import hmac
import ipaddress
import socket
import string
import tempfile
import types

import h11
from oslo_config import cfg
import oslo_messaging
import pydantic

from channelclient import signature
from channelclient.osc.arguments import parsing
from channelguest import address as guest_address
from channelguest import framing
from channelsvc import yamlfile
from channelsvc.api.schema import payload
from channelsvc.bridge.guests import relay_header
from channelsvc.bridge.messages import envelope
from channelsvc.host import codec, proxy_v2, ticket
from channelsvc.host import framing as link
from channelsvc.model import errors
from channelsvc.model.intent import template
from channelsvc.model.intent.channel import ChannelSpec
from channelsvc.proxy import forwarding, refusals, request
from channelsvc.relay.api import messages, snapshot
from channelsvc.relay.supervisor.desired_state import DesiredState
from channelsvc.relay.worker import addresses
from channelsvc.relay.worker.admission.policy import Identity
from channelsvc.relay.worker.catalogue import responder
from channelsvc.relay.worker.tcp import server_name
from channelsvc.relay.worker.upstream import health_check
from channelsvc.tests.client_hello import client_hello

#: Each target by name, with the inputs that it starts from.
TARGETS = {}


def target(*seeds):
    def register(function):
        TARGETS[function.__name__] = (function, seeds)
        return function

    return register


_CHANGE = codec.encode(
    messages.RelayUpdate(
        (
            messages.Channel(
                "c",
                "tcp",
                (1,),
                (messages.Backend("::1", 2),),
                health_check=messages.HealthCheck("http"),
            ),
        ),
        (
            messages.Network(
                "n",
                (
                    messages.Caller(
                        "10.0.0.0/8", "p", macs=("00:" * 5 + "01",)
                    ),
                ),
            ),
        ),
        (messages.Binding("b", "c", "n", ("p",), ("fe80::/10",)),),
    )
)
_SESSIONS = codec.encode(
    snapshot.Sessions(
        (
            snapshot.Session(
                "t", 1, "::1", 1, "::1", 0, 0, True, b"m", (), None, None
            ),
        )
    )
)


# A field that is left out takes its default, which must survive too.
_DEFAULT = _CHANGE.replace(b',"interval":10.0', b"")


@target(_CHANGE, _DEFAULT, _SESSIONS)
def relay_message(data):
    kinds = (messages.RelayUpdate, snapshot.Sessions)
    try:
        message = codec.decode(data, kinds)
    except codec.Malformed:
        return
    encoded = codec.encode(message)
    assert codec.encode(codec.decode(encoded, kinds)) == encoded
    if isinstance(message, messages.RelayUpdate):
        desired = DesiredState()
        with contextlib.suppress(link.Rejected):
            desired.commit(desired.resolve(message))
        for change, _ in desired.replay(desired.networks):
            assert desired.resolve(change) == messages.RelayUpdate()


@target(link.HEADER.pack(link.VERSION, 0, len(_CHANGE)) + _CHANGE)
def relay_link(data):
    near, far = socket.socketpair()
    with near, far, contextlib.suppress(link.ConnectionBroken):
        near.sendall(data)
        near.shutdown(socket.SHUT_WR)
        message, descriptors = link.FramedSocket(far, 10).receive(
            messages.RelayUpdate
        )
        assert isinstance(message, messages.RelayUpdate)
        assert set(descriptors) <= {link.LOST}


@target(b"10.1.0.0/16 10.1.2.3", b"fe80::/10 fe80::1")
def relay_prefix(data):
    prefix, _, address = data.decode("latin-1").partition(" ")
    with contextlib.suppress(ValueError):
        found = addresses.PrefixTable({prefix: "found"}).find(
            addresses.pack(address)
        )
        network = ipaddress.ip_network(prefix, strict=False)
        assert bool(found) == (ipaddress.ip_address(address) in network)


@target(bytes(12) + b"\x08\x00\x45", bytes(12) + b"\x86\xdd\x60")
def relay_syn(data):
    mac = addresses.sender_mac(data)
    assert mac is None or (len(mac) == 6 and mac == data[6:12])


_GREETING = ticket.MAGIC.ljust(ticket.GREETING_BYTES)
_OPENED = ticket.Target("b", "n", "p", "10.0.0.1", 22), ticket.Caller("u")
_TICKET = ticket.build(
    _GREETING, ticket.target_key(b"key", _OPENED[0]), *_OPENED
)


@target(_TICKET, _TICKET[2:])
def relay_ticket(data):
    """Without the key, only the ticket that was made with it passes."""
    # A right length lets mutations reach the rest of the parser.
    for each in (data, (len(data) % 2**16).to_bytes(2) + data):
        with contextlib.suppress(ticket.Invalid):
            missing = ticket.missing_bytes(each)
            assert 0 <= missing <= ticket.MAX_TICKET_BYTES - len(each)
            assert ticket.verify(b"key", _GREETING, each) == _OPENED
            assert each == _TICKET


@target(
    b"CONNECT [::1]:22 HTTP/1.1\r\nProxy-Authorization: Basic YTpi",
    b"GET http://vm:80/a?b HTTP/1.1\r\nProxy-Authorization: Bearer a\r\n"
    b"Connection: close, b\r\nProxy-Channel-Id: c",
)
def proxy_request(data):
    """A head is refused with a reason, or goes on without its credential."""
    http = h11.Connection(h11.SERVER)
    http.receive_data(data + b"\r\nHost: a\r\n\r\n")
    with contextlib.suppress(h11.RemoteProtocolError, refusals.Refusal):
        asked = http.next_event()
        assert request.credential(asked, b"proxy-authorization").secret
        assert 0 < request.destination(asked).port < 2**16
        if asked.method != b"CONNECT":
            head = forwarding.for_guest(asked)
            assert head.target.startswith(b"/")
            assert b"proxy-authorization" not in dict(head.headers)


@target(b"HTTP/1.1 200 OK\r\n", b"HTTP/1.0 503\r\n")
def relay_health(data):
    error = health_check.http_error(data)
    if error is None:
        assert data.split()[1][:1] in (b"2", b"3")
    else:
        assert error.isascii() and error.isprintable()


@target(
    client_hello("A.test"),
    b"GET / HTTP/1.1\r\nX: y\r\nHost: A.test.:80\r\n\r\nHost: b\r\n",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
)
def relay_server_name(data):
    """A name was really sent, and no later byte changes it."""
    asked = server_name.read(data)
    padded = server_name.read(data.ljust(server_name.MAX_BYTES, b"a"))
    assert padded is not None
    if asked is None:
        return
    assert asked == padded
    # A ClientHello may be split into records in the middle of its name.
    sent = iter(data.decode("latin-1").lower())
    assert all(letter in sent for letter in asked.name)
    if not (asked.tls or asked.http2):
        with contextlib.suppress(h11.RemoteProtocolError):
            http = h11.Connection(h11.SERVER)
            http.receive_data(data)
            head = http.next_event()
            if isinstance(head, h11.Request) and asked.name:
                host = dict(head.headers)[b"host"].decode("latin-1")
                assert host.lower().startswith(asked.name)


_NO_CHANNELS = types.SimpleNamespace(
    destination="::1",
    binding=types.SimpleNamespace(network=types.SimpleNamespace(listeners=())),
)


@target(
    b"GET /channels?a HTTP/1.1\r\nA: b\r\n\r\n", b"HEAD /hosts HTTP/1.0\n\n"
)
def relay_catalogue(data):
    """A request is answered by its limit, in whole and valid HTTP."""
    full = data.ljust(responder.MAX_REQUEST_BYTES)
    for sent in data, full:
        answer = responder.respond(sent, _NO_CHANNELS)
        if answer is None:
            assert len(sent) < responder.MAX_REQUEST_BYTES
            continue
        head, _, body = answer.partition(b"\r\n\r\n")
        if head.startswith(b"HTTP/1.1 200 "):
            method, path = sent.partition(b"?")[0].split()[:2]
            assert method in (b"GET", b"HEAD")
            assert path in (b"/channels", b"/hosts")
        http = h11.Connection(h11.CLIENT)
        method = "HEAD" if sent.startswith(b"HEAD ") and not body else "GET"
        http.send(
            h11.Request(method=method, target="/", headers=[("Host", "a")])
        )
        http.receive_data(answer)
        while not isinstance(event := http.next_event(), h11.EndOfMessage):
            assert event is not h11.NEED_DATA
        assert http.trailing_data[0] == b""


@target(b"a {{b}} {project_id}-{ip}")
def header_template(data):
    text = data.decode("latin-1")
    try:
        parts = template.parse(text)
    except ValueError:
        return
    values = {field: f"<{field}>" for field in template.IDENTITY_HEADERS}
    filled = "".join(
        part if isinstance(part, str) else values[part.field] for part in parts
    )
    assert filled == string.Formatter().format(text, **values)


_SIGNED = signature.Caller("c", "n", "p", None, None, "10.0.0.1")
_DIGEST = hmac.digest(b"key", b"100|c|n|p|||10.0.0.1", "sha256").hex()


@target(f"t=100,v1={_DIGEST}\nc\nn\np\n\n\n10.0.0.1".encode())
def signed_headers(data):
    names = (signature.HEADER, *template.IDENTITY_HEADERS.values())
    headers = dict(
        zip(names, data.decode("latin-1").split("\n"), strict=False)
    )
    with contextlib.suppress(signature.InvalidSignature):
        assert signature.verify(headers, "key", clock=lambda: 100) == _SIGNED


@target(b"\x05" + framing.encode({"type": "hello", "nonce": [1]}) * 2)
def guest_frames(data):
    """However it is cut and whatever came first, a good frame is found."""
    step, last = 1 + int.from_bytes(data[:1]), {"type": "last"}
    stream = data[1:] + framing.encode(last)
    decoder, frames = framing.Decoder(limit=200), []
    for start in range(0, len(stream), step):
        decoder.feed(stream[start : start + step])
        while decoder.waiting:
            if frame := decoder.take():
                frames.append(frame)
    assert frames[-1] == last


@target(b'{"method": "m", "_msg_id": "i", "_reply_q": "q", "_context_a": 1}')
def bus_envelope(data):
    with contextlib.suppress(ValueError):
        message = envelope.parse(data).message
        assert not any(key.startswith("_") for key in message)


@target(b"http://[::1]:80/,weight=2", b"8081,8082", b"GET,PUT /a", b"2 MiB")
def command_line(data):
    for parse in (
        parsing.allowed_requests,
        parsing.backends,
        parsing.cidrs,
        parsing.header,
        parsing.ports,
        parsing.seconds,
        parsing.size,
    ):
        # These are what argparse turns into one line.
        with contextlib.suppress(argparse.ArgumentTypeError, ValueError):
            parse(data.decode(errors="surrogateescape"))


_loop = functools.cache(asyncio.new_event_loop)
_PROXIED = proxy_v2.build(
    (bytes(4), 1),
    (bytes(4), 2),
    False,
    proxy_v2.for_backend("c", "n", Identity("p", "o", "i")),
)


@target(_PROXIED + b"guest")
def bridge_proxy_header(data):
    """The guest's own bytes are never taken for part of the header."""
    near, far = socket.socketpair()
    with near, far, contextlib.suppress(ValueError):
        near.sendall(data)
        near.shutdown(socket.SHUT_WR)
        # All of it has arrived, so no read has to wait.
        identity = _loop().run_until_complete(relay_header.read_identity(far))
        end = 16 + int.from_bytes(data[14:16])
        assert far.recv(len(data)) == data[end:]
        assert all(each.encode() in data[:end] for each in identity.values())


@target(b"/dev/virtio-ports/a", b"[fe80::1%25eth0]:5/", b"10.0.0.1:5/")
def guest_url(data):
    text = "channel://" + data.decode("latin-1")
    try:
        url = oslo_messaging.TransportURL.parse(cfg.ConfigOpts(), text)
    except (ValueError, oslo_messaging.InvalidTransportURL):
        return
    with contextlib.suppress(oslo_messaging.InvalidTransportURL):
        found = guest_address.from_url(url)
        if isinstance(found, guest_address.PathAddress):
            assert found.path.startswith("/")
        else:
            assert 0 < found.port < 2**16


@target(
    b'{"channel": {"name": "a", "protocol": "http", "ports": [1], '
    b'"backends": [{"host": "b"}], "http": {"headers": {"A": "{ip}"}}}}'
)
def api_body(data):
    with contextlib.suppress(errors.Invalid):
        channel = payload.parse(ChannelSpec, payload.read(data, "channel"))
        stored = channel.model_dump_json()
        assert ChannelSpec.model_validate_json(stored) == channel


class _Listing(pydantic.BaseModel):
    entries: list[dict[str, list[str] | str]]


@target(b"entries:\n- &a {b: [c, 007], d: 'e'}\n- <<: *a\n  f: g\n")
def yaml_file(data):
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        with contextlib.suppress(yamlfile.FileError):
            yamlfile.load(file.name, _Listing)
