"""The steps of the channel workflow.

A field is named after its place in the API's document, with two underscores
for each dot.
"""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import workflows

from channeldashboard import fields, labels


class _Step(workflows.Action):
    # A browser would hold the form back over an empty field on a tab that
    # is out of sight, and say nothing.
    use_required_attribute = False

    def __init__(self, request: HttpRequest, context: Any) -> None:
        super().__init__(request, context)
        fields.keep_untouched(self)


def _choice(label: str, choices: Mapping[str, str], **options: Any) -> Any:
    return fields.Choice(choices, label=label, **options)


def _flag(label: str, **options: Any) -> Any:
    return forms.BooleanField(label=label, required=False, **options)


def _line(label: str, **options: Any) -> Any:
    return fields.Text(1, label=label, **options)


def _number(label: str, **options: Any) -> Any:
    return fields.Number(label=label, **options)


class General(_Step):
    etag = forms.CharField(required=False, widget=forms.HiddenInput)
    name = _line(_("Name"), required=True)
    description = _line(_("Description"))
    protocol = _choice(_("Protocol"), labels.KINDS)
    ports = fields.Ports(
        label=_("Ports"), help_text=_("Such as 8082, or 27000-27009.")
    )
    hostnames = fields.Words(
        label=_("Host Names"),
        help_text=_("HTTP and TLS channels whose names differ share a port."),
    )
    backends = fields.Backends(label=_("Backends"))
    callers = _choice(
        _("Who May Call"),
        labels.CALLERS,
        initial="owner",
        help_text=_("For inbound TCP. It cannot be changed later."),
    )
    enabled = _flag(_("Enabled"), initial=True)

    class Meta:
        name = _("Channel")
        slug = "general"
        help_text = _(
            "Guests dial the ports, and reach one of the backends.\n\n"
            "Give one backend to a line, as HOST or HOST:PORT. Add "
            '", weight=2" to send it more, or ", backup" to use it only '
            'while the others are down. With ", drain" it gets no new '
            "connection. For one of the project's servers, "
            'write "server NAME" or "port ID" in place of the host.\n\n'
            "With inbound TCP, callers dial those ports of the guests, and "
            "there are no backends."
        )


class Access(_Step):
    visibility = _choice(_("Visibility"), labels.VISIBILITIES)
    approval = _choice(_("Approval"), labels.APPROVALS)
    require = _choice(
        _("Identity Required"),
        {
            "network": _("Network"),
            "project": _("Project"),
            "port": _("Port"),
            "instance": _("Instance"),
        },
        initial="project",
    )
    tags = fields.Words(label=_("Tags"))

    class Meta:
        name = _("Access")
        slug = "access"
        help_text = _(
            "Every project can bind a public channel. Use Share to open a "
            "private one to some projects. Making it private again withdraws "
            "every share for good.\n\n"
            "With manual approval, each binding waits under Approvals.\n\n"
            "A guest is refused unless it is known as closely as the "
            "channel requires."
        )


class Traffic(_Step):
    balance = _choice(
        _("Balance"),
        {"round_robin": _("Round robin"), "source": _("Keep to one backend")},
        initial="round_robin",
    )
    identity = _choice(
        _("Identity"),
        {
            "strict": _("Only what no neighbour can forge"),
            "holder": _("The holder of the address"),
        },
        initial="strict",
    )
    source_address = _choice(
        _("Source Address"),
        {"guest": _("The guest's own"), "stable": _("Unique in the cloud")},
        initial="guest",
    )
    proxy_protocol = _flag(_("Send PROXY v2 (TCP and UDP)"))
    proxy_tlvs = _flag(
        _("Put the Caller's IDs in PROXY v2"),
        initial=True,
        help_text=_("Clear it for a backend that takes only a short header."),
    )
    idle_timeout = _number(
        _("Idle Timeout"), help_text=_("Seconds; 0 means never.")
    )
    health_check__type = _choice(
        _("Health Check"), {"": _("None"), "tcp": _("TCP"), "http": _("HTTP")}
    )
    health_check__path = _line(_("Health Check Path"))
    health_check__interval = _number(_("Seconds Between Checks"))

    class Meta:
        name = _("Traffic")
        slug = "traffic"
        help_text = _("An empty field takes the default.")


class Limits(_Step):
    limits__connections_per_guest = _number(_("Connections of a Guest"))
    limits__connections_per_network = _number(_("Connections of a Network"))
    limits__rate_per_guest = _number(
        _("Rate of a Guest"),
        help_text=_("Requests, connections or datagrams a second."),
    )
    limits__bytes_per_second_per_guest = _number(
        _("Bytes a Second of a Guest")
    )

    class Meta:
        name = _("Limits")
        slug = "limits"
        help_text = _(
            "Each host counts by itself. An empty field takes the host's "
            "default."
        )


class Http(_Step):
    http__headers = fields.Headers(label=_("Headers"))
    http__allow = fields.Requests(label=_("Allowed Requests"))
    http__host = _line(_("Host Header"))
    http__max_body = _number(_("Largest Body, in Bytes"))
    http__websocket = _flag(_("Allow WebSocket"))
    http__keep_alive_after_body = _flag(_("Keep Alive After a Body"))
    http__nova_metadata = _flag(_("Nova's Metadata"))
    http__backend_protocol = _choice(
        _("Backends Speak"),
        {"": _("HTTP/1.1"), "h2": _("HTTP/2, as for gRPC")},
    )
    signing_secret = forms.CharField(
        label=_("New Signing Secret"),
        required=False,
        strip=False,
        widget=forms.PasswordInput(
            {"autocomplete": "new-password"}, render_value=True
        ),
    )
    unsigned = _flag(_("Remove the Signing Secret"))

    class Meta:
        name = _("HTTP")
        slug = "http"
        help_text = _(
            "For HTTP channels only. Give one entry to a line.\n\n"
            'A header looks like "X-Scope-OrgID: {project_id}".\n\n'
            'An allowed request looks like "GET,HEAD /v1", or "GET =/" for '
            "one path alone. With none, all requests are allowed.\n\n"
            "Nova's metadata needs Nova's metadata_proxy_shared_secret as "
            "the signing secret."
        )


class Tls(_Step):
    http__certificate = fields.Text(label=_("Certificate for Guests"))
    http__private_key = fields.Text(label=_("New Key of That Certificate"))
    http__tls = _flag(_("Speak TLS to the Backends"))
    http__tls__server_name = _line(_("Server Name"))
    http__tls__ca_certificate = fields.Text(label=_("CA Certificates"))
    http__tls__client_certificate = fields.Text(label=_("Client Certificate"))
    http__tls__client_key = fields.Text(label=_("New Client Key"))

    class Meta:
        name = _("TLS")
        slug = "tls"
        help_text = _(
            "For HTTP channels only. Paste PEM text. By default, a host "
            "checks each backend's own name against its own CAs. A stored "
            "key is never shown."
        )


class Rpc(_Step):
    rpc__bus = _line(_("Bus"))
    rpc__exchange = _line(_("Exchange"))
    rpc__topic = _line(_("Topic"))
    rpc__casts = fields.Words(label=_("Casts to Guests"), initial=["*"])
    rpc__calls = fields.Words(label=_("Calls to Guests"))
    rpc__guest_casts = fields.GuestCasts(label=_("Casts from Guests"))
    rpc__guest_calls = fields.GuestCasts(label=_("Calls from Guests"))
    rpc__pinned_arguments = fields.Pins(
        label=_("Pinned Arguments"),
        help_text=_(
            "One to a line, as METHOD:ARGUMENT=VALUE. The value replaces the "
            "guest's own, and may hold {instance_id} or {alias}."
        ),
    )
    rpc__context_keys = fields.Words(label=_("Context Keys"))
    own_guest_keys = _flag(_("Guests May Send Only the Keys Below"))
    rpc__guest_context_keys = fields.Words(
        label=_("Context Keys from Guests"),
        help_text=_(
            "A guest can give them any value. With none here and the box "
            "unchecked, it may send each of the Context Keys."
        ),
    )

    class Meta:
        name = _("RPC")
        slug = "rpc"
        help_text = _(
            "For guest RPC channels only. Part methods with commas. A * "
            "allows every method, and an empty field allows none.\n\n"
            "Give casts and calls from guests one to a line, as "
            "TOPIC=METHOD,METHOD."
        )
