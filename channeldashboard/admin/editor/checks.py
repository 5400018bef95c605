"""Checks that span the channel form's fields.

They refuse a form of which a part would be left out of the channel.
"""

from collections.abc import Container, Iterator, Mapping
from typing import Any

from django.utils.translation import gettext_lazy as _

from channeldashboard import labels

_PROXIED = tuple(name for name in labels.PROTOCOLS if name != "rpc")
#: The fields that some protocols cannot do without, and those protocols.
REQUIRED_FOR = {
    "ports": (*_PROXIED, labels.INBOUND),
    "backends": _PROXIED,
    "hostnames": ("tls",),
    "rpc__bus": ("rpc",),
    "rpc__exchange": ("rpc",),
    "rpc__topic": ("rpc",),
}

_HTTP_ONLY = _("This is for HTTP channels only. Clear it, or choose HTTP.")
_RPC_ONLY = _("This is for guest RPC only. Clear it, or choose Guest RPC.")
#: How a field's name starts, the field that switches it on, the values that
#: do so, and what to say when it has another. The first that fails is told.
_SWITCHES = (
    (("http__", "signing_secret"), "protocol", ("http",), _HTTP_ONLY),
    (("rpc__", "own_guest_keys"), "protocol", ("rpc",), _RPC_ONLY),
    (
        ("backends", "health_check__"),
        "protocol",
        _PROXIED,
        _("Guest RPC and inbound channels have no backends. Clear this."),
    ),
    (
        ("balance", "identity", "source_address"),
        "protocol",
        tuple(labels.PROTOCOLS),
        _("An inbound channel has no backends. Leave this as it was."),
    ),
    (
        ("hostnames",),
        "protocol",
        ("http", "tls"),
        _("This is for HTTP and TLS channels only. Clear it."),
    ),
    (
        ("callers",),
        "protocol",
        (labels.INBOUND,),
        _("This is for inbound channels only. Choose Inbound TCP."),
    ),
    (
        ("proxy_protocol", "proxy_tlvs"),
        "protocol",
        tuple(name for name in _PROXIED if name != "http"),
        _("This is for TCP and UDP channels only. Clear it."),
    ),
    (
        ("http__tls__",),
        "http__tls",
        (True,),
        _('Tick "Speak TLS to the Backends", or clear this.'),
    ),
    (
        ("health_check__path",),
        "health_check__type",
        ("http",),
        _('Choose HTTP under "Health Check", or clear this.'),
    ),
    (
        ("health_check__interval",),
        "health_check__type",
        ("tcp", "http"),
        _('Choose a "Health Check", or clear this.'),
    ),
    (
        ("rpc__guest_context_keys",),
        "own_guest_keys",
        (True,),
        _('Tick "Guests May Send Only the Keys Below", or clear this.'),
    ),
    (
        ("signing_secret",),
        "unsigned",
        (False, None),
        _('Untick "Remove the Signing Secret", or clear this.'),
    ),
)


def faults(
    values: Mapping[str, Any], typed: Container[str]
) -> Iterator[tuple[str, str]]:
    """Yield each field that is at fault, and why.

    :param values: those of the fields that are valid by themselves.
    :param typed: the fields that the user changed. The others may be left
        filled in when their switch is turned off.
    """
    if "protocol" not in values:
        return
    for name, value in values.items():
        if not value and values["protocol"] in REQUIRED_FOR.get(name, ()):
            yield name, _("This field is required.")
        elif (
            name in typed
            and (value or type(value) is int)
            and (advice := switched_off(name, values))
        ):
            yield name, advice


def switched_off(name: str, values: Mapping[str, Any]) -> str | None:
    """Return what to say about a field, if it has no effect."""
    for prefixes, switch, on, advice in _SWITCHES:
        if name.startswith(prefixes) and values.get(switch) not in on:
            return str(advice)
    return None
