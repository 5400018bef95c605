"""Turns what people type into the values that the API takes.

Only the form is judged here. Ranges and lengths are the API's to judge.
"""

from argparse import ArgumentTypeError, _ActionsContainer
from collections.abc import Callable
import difflib
import ipaddress
import re
import sys
from typing import Any

#: The options of a backend that need no value.
BACKEND_SWITCHES = ("backup", "drain")

_SCHEME_PORTS = {"http": 80, "https": 443, "tcp": None, "udp": None}
_BACKEND = re.compile(
    r"((?P<scheme>[A-Za-z]+)://)?"
    r"(\[(?P<bracketed>[^\]]+)\]|(?P<host>[^\s:/\[\]@?#=]+))"
    r"(:(?P<port>[^:/]*))?(?P<path>/.*)?"
)
_QUANTITY = re.compile(r"([0-9]{1,18})\s*([a-z]*)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in {"": 1024, "i": 1024, "ib": 1024, "b": 1000}.items()
}


def warn(text: str) -> None:
    """Tell the user of something that they may not have meant."""
    print(f"Warning: {text}", file=sys.stderr)


def choice(*values: str) -> Callable[[str], str]:
    """Return a parser of one of the values, in any case or punctuation."""

    def fold(text: str) -> str:
        return re.sub(r"[-+/,]", "_", text.strip().lower())

    spellings = {fold(value): value for value in values}

    def parse(text: str) -> str:
        try:
            return spellings[fold(text)]
        except KeyError:
            raise ArgumentTypeError(
                f"{text!r} is not one of {', '.join(values)}"
            ) from None

    return parse


def integer(text: str) -> int:
    """Parse a whole number."""
    if not re.fullmatch(r"-?[0-9]{1,18}", text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def positive(text: str) -> int:
    """Parse a whole number above zero."""
    if (number := integer(text)) < 1:
        raise ArgumentTypeError(f"{text!r} must be 1 or more")
    return number


def _quantity(text: str, units: dict[str, int], expected: str) -> int:
    found = _QUANTITY.fullmatch(text.strip().lower())
    if not found or found[2] not in units:
        raise ArgumentTypeError(f"{text!r} is not {expected}")
    return int(found[1]) * units[found[2]]


def seconds(text: str) -> int:
    """Parse ``90``, ``90s``, ``5m``, ``2h`` or ``1d``."""
    return _quantity(text, _SECONDS, "a time such as 90, 5m or 2h")


def size(text: str) -> int:
    """Parse bytes: ``16M`` and ``16MiB`` are binary, ``16MB`` is decimal."""
    return _quantity(text, _BYTES, "a size such as 4096, 64K or 16MiB")


def words(text: str) -> list[str]:
    """Parse ``a,b``."""
    found = [word.strip() for word in text.split(",") if word.strip()]
    if not found:
        raise ArgumentTypeError(f"{text!r} is empty: give a value")
    return found


def name(text: str) -> list[str]:
    """Parse one name, in which a comma is only a comma."""
    return [text]


def cidrs(text: str) -> list[str]:
    """Parse addresses and CIDRs into the form in which the API shows them."""
    try:
        return [
            str(ipaddress.ip_network(word, strict=False))
            for word in words(text)
        ]
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text.strip()) or not (
        1 <= int(text) <= 65535
    ):
        raise ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return int(text)


def ports(text: str) -> list[int]:
    """Parse ``8081,8082`` and ``27000-27009``."""
    found: list[int] = []
    for word in words(text):
        ends = re.fullmatch(r"([0-9]+)\s*[-:]\s*([0-9]+)", word)
        first, last = map(_port, ends.groups() if ends else (word, word))
        if last < first:
            raise ArgumentTypeError(f"the range {word!r} runs backwards")
        found += range(first, last + 1)
    return found


class Backend(dict[str, Any]):
    """A backend's fields, and the scheme if it was typed as a URL."""

    scheme: str | None = None


def _ipv6(text: str) -> str | None:
    try:
        address = ipaddress.IPv6Address(text)
    except ValueError:
        return None
    return str(address.ipv4_mapped or address)


def _backend(text: str) -> Backend:
    if bare := _ipv6(text):
        return Backend(host=bare)
    if "@" in text:
        # What stands before the "@" may be a password: do not repeat it.
        raise ArgumentTypeError(
            "a backend takes no user name or password; send credentials "
            "with --header"
        )
    found = _BACKEND.fullmatch(text)
    host = found and (found["host"] or _ipv6(found["bracketed"]))
    if not found or not host:
        raise ArgumentTypeError(
            f"{text!r} is not HOST, HOST:PORT, [IPV6]:PORT or a URL"
        )
    if found["path"] not in (None, "/"):
        raise ArgumentTypeError(
            f"{text!r} has a path, but requests keep the path that the "
            "guest sent; leave it out"
        )
    backend = Backend(host=host)
    if found["scheme"]:
        backend.scheme = choice(*_SCHEME_PORTS)(found["scheme"])
        if default_port := _SCHEME_PORTS[backend.scheme]:
            backend["port"] = default_port
    if found["port"] is not None:
        backend["port"] = _port(found["port"])
    return backend


def backends(text: str) -> list[Backend]:
    """Parse ``a:80,weight=2,b:80,backup``: options follow their backend."""
    found: list[Backend] = []
    for word in words(text):
        option, equals, value = word.lower().partition("=")
        if found and option == "weight" and equals:
            found[-1]["weight"] = integer(value)
        elif found and option in BACKEND_SWITCHES:
            answer = choice("true", "false")(value) if equals else "true"
            found[-1][option] = answer == "true"
        elif found and (equals or word.isdigit()):
            raise ArgumentTypeError(
                f"{word!r} is not weight=N, backup, drain or another backend"
            )
        elif found and (meant := _misspelt_option(option)):
            raise ArgumentTypeError(
                f"{word!r} looks like a misspelt {meant}; if it is a host, "
                "give it on its own, not after a comma"
            )
        else:
            found.append(_backend(word))
    return found


def named_backend(key: str, text: str) -> list[Backend]:
    """Parse ``NAME:80,weight=2``, and put the name under ``key``."""
    # A server's name may hold what a host's may not, such as a space.
    first, comma, options = text.partition(",")
    name, colon, port = first.strip().rpartition(":")
    if not (colon and port.isdigit()):
        name, colon, port = first.strip(), "", ""
    backend, *more = backends(f"host{colon}{port}{comma}{options}")
    if more or not name:
        raise ArgumentTypeError(
            f"{text!r} is not NAME or NAME:PORT, then optionally ,weight=N, "
            ",backup and ,drain"
        )
    del backend["host"]
    return [Backend({key: name} | backend)]


def _misspelt_option(word: str) -> str | None:
    if re.fullmatch(r"weight(:?[0-9]+)?", word):
        return "weight=N"
    if re.fullmatch(r"[a-z_-]+", word):
        close = difflib.get_close_matches(word, BACKEND_SWITCHES, cutoff=0.8)
        return next(iter(close), None)
    return None


def backends_with_warnings(text: str) -> list[Backend]:
    """Like :func:`backends`, but point out hosts that look like options."""
    found = backends(text)
    for each in found[1:]:
        if (host := each["host"]).isalpha() and "port" not in each:
            warn(
                f"{host!r} is taken as another backend; the only options "
                "are weight=N, backup and drain"
            )
    return found


def header(text: str) -> list[tuple[str, str]]:
    """Parse ``Name: template`` or ``Name=template``."""
    found = re.fullmatch(r"\s*([^\s:=]+)\s*[:=](.*)", text, re.DOTALL)
    if not found:
        # The text may be a secret that lacks only its name.
        raise ArgumentTypeError("a header must have the form 'Name: value'")
    return [(found[1], found[2].strip(" \t"))]


def allowed_requests(text: str) -> list[dict[str, Any]]:
    """Parse ``GET,HEAD /path``, ``POST:/path``, ``/path`` or ``GET``.

    ``=/path`` is that path alone.
    """
    before, slash, path = text.strip().partition("/")
    exact = bool(slash) and before.endswith("=")
    names = before[:-1] if exact else before
    methods = re.findall(r"[^\s,:]+", names.upper())
    # In "POST api/v1", "api" is a path that lacks its slash, not a method.
    if not (slash or methods) or (slash and before[-1:].isalnum()):
        raise ArgumentTypeError(
            f"{text!r} is not methods and a path, such as 'GET,HEAD /v1'"
        )
    return [
        {
            "methods": None if methods in ([], ["*"]) else methods,
            "path_prefix": f"/{path}",
        }
        | ({"exact": True} if exact else {})
    ]


def guest_cast(text: str) -> list[tuple[str, list[str]]]:
    """Parse ``TOPIC=METHOD,METHOD``."""
    topic, _, methods = text.partition("=")
    if not topic.strip() or not methods.strip():
        raise ArgumentTypeError(f"{text!r} is not TOPIC=METHOD[,METHOD]")
    return [(topic.strip(), words(methods))]


def pin(text: str) -> list[tuple[str, str]]:
    """Parse ``METHOD:ARGUMENT=VALUE``."""
    name, equals, value = text.partition("=")
    if not equals or ":" not in name:
        raise ArgumentTypeError(f"{text!r} is not METHOD:ARGUMENT=VALUE")
    return [(name.strip(), value)]


def sorting(text: str) -> str:
    """Parse ``name`` or ``name:desc,id``."""
    keys = []
    for word in words(text.lower().replace("-", "_")):
        key, colon, direction = word.partition(":")
        direction = choice("asc", "desc")(direction) if colon else "asc"
        keys.append(f"{key}:{direction}")
    return ",".join(keys)


def add_limit(parser: _ActionsContainer) -> None:
    """Add ``--limit`` to a list that is otherwise whole."""
    parser.add_argument(
        "--limit",
        metavar="<count>",
        type=positive,
        help="List no more than this many (default: all)",
    )
