"""Renders the allow-list of methods and paths.

Backends differ in how they normalise a path, and Swift must get its object
names untouched. So no path is rewritten. The prefix must be there in plain
spelling, and the rest must hold nothing that any backend could read as ``..``.
"""

from collections.abc import Iterator, Sequence
import itertools
import string
import urllib.parse

from channelsvc.agent.haproxy.render import quoting
from channelsvc.agent.haproxy.render.refusals import Refusal
from channelsvc.model.intent.http import Allow

#: Headers by which frameworks let a client choose another method or path.
OVERRIDE_HEADERS = (
    "script-name",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-method",
    "x-original-uri",
    "x-original-url",
    "x-rewrite-url",
)

_UNRESERVED = frozenset(f"{string.ascii_letters}{string.digits}-._~".encode())
_RAW_OR_ESCAPED = frozenset(string.punctuation.encode()) - frozenset(b"%/?#\\")

# These are matched after one round of decoding. They cover further rounds,
# overlong UTF-8, and the full-width forms that NFKC folds into ASCII.
_ESCAPE = "%(?:25)*"
_DOT = rf"(?:\.|{_ESCAPE}(?:2e|u002e)|(?:\xc0|\xe0\x80)\xae|\xef\xbc\x8e)"
_SLASH = (
    rf"(?:[/\x5c]|{_ESCAPE}(?:2f|5c|u002f|u005c)"
    r"|(?:\xc0|\xe0\x80)\xaf|\xc1\x9c|\xef\xbc[\x8f\xbc])"
)
_BLANKS = rf"(?:[\x01-\x20]|{_ESCAPE}(?:[01][0-9a-f]|20))*+"
_END = rf"(?:$|{_SLASH}|[;?#]|{_ESCAPE}(?:3b|3f|23))"
_PARENT = f"{_SLASH}{_BLANKS}{_DOT}{_BLANKS}{_DOT}{_BLANKS}{_END}"

# Pecan, Rails and PHP frameworks take the method from "?_method=". PHP reads
# "." and " " in a name as "_".
_METHOD_PARAMETER = r"(?:^|[&;])(?:\+|%20)*+(?:[_.]|%5f|%2e)" + "".join(
    f"(?:{letter}|%{ord(letter):x}|%{ord(letter.upper()):x})"
    for letter in "method"
)


def rules(entries: Sequence[Allow]) -> Iterator[str]:
    """Yield the rules that mark whatever no entry allows."""
    if not entries:
        return
    # Decoding fails on a stray "%", and would stop short at a NUL.
    yield "acl decodable path,url_dec -m found"
    yield "acl climbs path -m sub %00"
    yield f"acl climbs path,url_dec -m reg -i '{_PARENT}'"
    yield f"acl overrides query -m reg -i '{_METHOD_PARAMETER}(?:$|[=&;[%])'"
    for number, entry in enumerate(entries):
        conditions = []
        if entry.methods:
            methods = " ".join(map(quoting.word, entry.methods))
            yield f"acl methods{number} method -- {methods}"
            conditions.append(f"methods{number} !overrides")
        prefix = entry.path_prefix.rstrip("/")
        if prefix or entry.exact:
            end = "/?$" if entry.exact else "(?:/|$)"
            pattern = f"^{_prefix_pattern(prefix)}{end}"
            yield f"acl prefix{number} path -m reg '{pattern}'"
            conditions.append(f"prefix{number} decodable !climbs")
        yield (
            "http-request set-var(txn.allowed) bool(true) "
            f"if {' '.join(conditions) or 'TRUE'}"
        )
    yield Refusal.NOT_ALLOWED.when("!{ var(txn.allowed) -m found }")


def _prefix_pattern(prefix: str) -> str:
    """Return a pattern for the ways in which clients send a prefix."""
    return "/".join(
        "".join(_segment_pattern(urllib.parse.unquote_to_bytes(segment)))
        for segment in prefix.split("/")
    )


def _segment_pattern(segment: bytes) -> Iterator[str]:
    # One group for each run of escapes keeps the longest prefix within the
    # size that PCRE can compile.
    for raw, run in itertools.groupby(
        segment, lambda byte: byte in _UNRESERVED or byte in _RAW_OR_ESCAPED
    ):
        if not raw:
            yield f"(?i:{''.join(f'%{byte:02x}' for byte in run)})"
            continue
        for byte in run:
            plain = quoting.pattern(chr(byte))
            if byte in _UNRESERVED:
                yield plain
            else:
                yield f"(?i:{plain}|%{byte:02x})"
