"""Validated field types: names, ids, addresses and free text."""

from collections.abc import Callable
import ipaddress
import re
from typing import Annotated, TypeVar

from pydantic import AfterValidator, Field

from channelsvc.model.base import quote

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}")
_LABEL = r"(?!-)[A-Za-z0-9_-]{1,63}(?<!-)"
_HOST_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*\.?")
# Resolvers read "127.1" and "0x7f000001" as addresses, not names.
_NUMERIC_END = re.compile(r"(^|\.)([0-9]+|0[xX][0-9a-fA-F]*)\.?\Z")


def printable(value: str) -> str:
    """Refuse control characters; all other text is legal."""
    if found := _CONTROL.search(value):
        raise ValueError(
            f"has the control character U+{ord(found.group()):04X} at "
            f"position {found.start()}; remove it"
        )
    return value


def matching(pattern: str, complaint: str) -> Callable[[str], str]:
    """Return a check that a whole value matches a regular expression."""
    compiled = re.compile(pattern)

    def check(value: str) -> str:
        if not compiled.fullmatch(value):
            raise ValueError(f"{quote(value)} {complaint}")
        return value

    return check


def _name(value: str) -> str:
    if not value.strip():
        raise ValueError("must not be blank")
    return printable(value)


def _tag(value: str) -> str:
    if "," in value or "/" in value:
        raise ValueError(f"{quote(value)} must not contain ',' or '/'")
    return _name(value)


def uuid(value: str) -> str:
    """Return a UUID in its canonical, lower-case form."""
    if not _UUID.fullmatch(value.lower()):
        raise ValueError(f"{quote(value)} is not a UUID")
    return value.lower()


# Project ids travel in headers, TLVs and "|"-separated signed text.
# Keystone's are opaque, so case is kept.
project_id = matching(
    r"[!-{}~]{1,64}",
    "is not a project id: use 1 to 64 printable ASCII characters, with no "
    "space or '|'",
)


def _mac(value: str) -> str:
    mac = value.lower().replace("-", ":")
    if not _MAC.fullmatch(mac):
        raise ValueError(
            f"{quote(value)} is not a MAC address such as fa:16:3e:00:00:01"
        )
    return mac


def _address(value: str) -> str:
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        raise ValueError(f"{quote(value)} is not an IP address") from None
    if isinstance(address, ipaddress.IPv6Address):
        # A scope id is free text, and names a device of one host.
        if address.scope_id is not None:
            raise ValueError(f"{quote(value)} must not have a scope id")
        return str(address.ipv4_mapped or address)
    return str(address)


def _cidr(value: str) -> str:
    try:
        network = ipaddress.ip_network(value, strict=False)
    except ValueError:
        network = None
    if network is None or "%" in value:
        raise ValueError(f"{quote(value)} is not an IP address or a CIDR")
    return str(network)


def _host(value: str) -> str:
    if value.count(":") == 1 or value.startswith("["):
        raise ValueError(
            f"{quote(value)} is not an IP address or a host name; give it "
            "with no scheme, brackets or port"
        )
    if ":" in value or _NUMERIC_END.search(value):
        return _address(value)
    if not _HOST_NAME.fullmatch(value):
        raise ValueError(f"{quote(value)} is not an IP address or a host name")
    return value


def _hostname(value: str) -> str:
    if _NUMERIC_END.search(value) or not _HOST_NAME.fullmatch(value):
        raise ValueError(
            f"{quote(value)} is not a host name; give one in ASCII, with no "
            "scheme, port or wildcard, and not an address"
        )
    name = value.lower().removesuffix(".")
    if name.rpartition(".")[2] == "localhost":
        raise ValueError(
            f"{quote(value)} always means the guest itself; give another name"
        )
    return name


def distinct(values: list[object]) -> list[object]:
    """Refuse a list that holds a value twice."""
    seen = set()
    for value in values:
        if value in seen:
            raise ValueError(f"lists {quote(value)} twice")
        seen.add(value)
    return values


Name = Annotated[str, Field(max_length=255), AfterValidator(_name)]
Description = Annotated[str, Field(max_length=1024), AfterValidator(printable)]
Tag = Annotated[str, Field(max_length=60), AfterValidator(_tag)]
Tags = Annotated[list[Tag], Field(max_length=50), AfterValidator(distinct)]
Uuid = Annotated[
    str, Field(json_schema_extra={"format": "uuid"}), AfterValidator(uuid)
]
ProjectId = Annotated[str, AfterValidator(project_id)]
Mac = Annotated[str, AfterValidator(_mac)]
Address = Annotated[str, AfterValidator(_address)]
Cidr = Annotated[str, AfterValidator(_cidr)]
Host = Annotated[str, Field(max_length=253), AfterValidator(_host)]
#: A name and never an address, in lower case and with no final dot.
Hostname = Annotated[str, Field(max_length=253), AfterValidator(_hostname)]
PortNumber = Annotated[int, Field(ge=1, le=65535)]

_Item = TypeVar("_Item")
#: A list in which no item appears twice.
Distinct = Annotated[list[_Item], AfterValidator(distinct)]
