"""``openstack channel bind``, ``unbind`` and ``binding``."""

import argparse
import contextlib
import itertools
from typing import TYPE_CHECKING, Any

from osc_lib import exceptions

from channelclient import errors
from channelclient.osc import command, editing, inbound, lookup, waiting
from channelclient.osc.arguments import filters, parsing
from channelclient.osc.arguments.form import Form
from channelclient.osc.arguments.plurals import Items
from channelclient.osc.arguments.scalars import OneOf, Value, choice
from channelclient.osc.channel import add_channel_argument

if TYPE_CHECKING:
    from channelclient.resources import Binding, Resource

_MODES = ["link_local", "port"]
_STATUSES = [
    "BUILD",
    "ACTIVE",
    "IDLE",
    "DEGRADED",
    "ERROR",
    "PENDING_APPROVAL",
    "REJECTED",
    "DISABLED",
]
_OPERATING_STATUSES = ["ONLINE", "DEGRADED", "OFFLINE", "UNKNOWN"]

_PORTS = Items(
    "port_ids",
    "port",
    "Admit only this Neutron port (name or ID)",
    "<port>",
    parsing.name,
    empty_means_all=True,
)
_SUBNET = Value(
    "subnet_id",
    "subnet",
    "The subnet of the binding's port (name or ID). Implies --mode port",
    "<subnet>",
    verbs=("create", "set"),
)
FORM = Form(
    {
        "on a network": [
            _PORTS,
            choice(
                "mode",
                "mode",
                _MODES,
                "Serve on 169.254.169.254 (default), or on a Neutron port of "
                "the binding's own",
                verbs=("create", "set"),
            ),
            _SUBNET,
            Value(
                "ip_address",
                "ip-address",
                "The address of the binding's port. Implies --mode port",
                "<address>",
                verbs=("create", "set"),
            ),
        ],
        "to a server": [
            Value(
                "alias",
                "alias",
                "The server's {alias} in the channel's topic",
                "<alias>",
                verbs=("create",),
            ),
            choice(
                "link",
                "link",
                ["virtio_serial", "unix", "pipe"],
                "How a server is reached with no network (default: "
                "virtio_serial)",
                verbs=("create",),
            ),
        ],
    }
)


class NotBound(exceptions.CommandError):
    """A channel has no binding in the place that was named."""


def _add_place_arguments(parser: argparse.ArgumentParser) -> None:
    lookup.add_name_argument(parser, "network", nargs="?")
    parser.add_argument(
        "--server",
        metavar="<server>",
        help="For an rpc channel, one server (name or ID)",
    )


def require_place(args: argparse.Namespace) -> None:
    if args.network is None and args.server is None:
        raise exceptions.CommandError(
            "Give a network after the channel or, for an rpc channel, --server"
        )


def _is(text: str, id: str | None, name: str | None) -> bool:
    return text.lower() == id or text == name


def locate(
    source: command.Command, channel: str, args: argparse.Namespace
) -> "Binding":
    """Return a channel's binding on ``args.network`` or ``args.server``.

    It is sought by the names that bindings carry: a channel that is no
    longer shared is hidden from the network's owner, as the network is from
    the channel's.
    """
    client, network = source.client, args.network
    query: dict[str, Any] = {}
    if args.server is not None:
        query["server_id"] = source.cloud.server(args.server)
    hidden = None
    if network is not None:
        try:
            query["network_id"] = client.networks.find(network).id
        except errors.NotFound as error:
            hidden = error
            query["channel_id"] = client.channels.find(channel).id
    found = [
        each
        for each in client.bindings.list(**query)
        if _is(channel, each.channel_id, each.channel_name)
        and (not hidden or _is(network, each.network_id, each.network_name))
    ]
    place = f"server {args.server!r}"
    if network is not None:
        place = f"network {network!r}"
    if len({each.channel_id for each in found}) > 1:
        with contextlib.suppress(errors.AmbiguousName, errors.NotFound):
            meant = client.channels.find(channel).id
            found = [x for x in found if x.channel_id == meant] or found
    if len(found) > 1:
        raise exceptions.CommandError(
            f"More than one binding joins {channel!r} and {place}; use "
            "'channel binding' with an id: "
            + ", ".join(each.id for each in found)
        )
    if not found:
        client.channels.find(channel)
        raise hidden or NotBound(
            f"Channel {channel!r} is not bound to {place}"
        )
    return found[0]


def _with_mode(values: dict[str, Any]) -> dict[str, Any]:
    if values.keys() & {"subnet_id", "ip_address"}:
        return {"mode": "port"} | values
    return values


def _warn_of_port(source: command.Command, binding: "Binding") -> None:
    if binding.mode == "port":
        source.warn(
            f"In port mode, channel {binding.channel_name!r} holds a port on "
            "the network. Unbind it before you delete the network or its "
            "subnet."
        )


def _unbind(
    source: command.Command, args: argparse.Namespace, binding_id: str
) -> None:
    waiting.check_removals(source.client, args)
    if kept := source.client.bindings.unbind(binding_id):
        source.warn(
            f"Its port is being removed, but channel {kept.channel_name!r} is "
            "still open: a mandatory rule keeps it on the link-local address, "
            f"as binding {kept.id}."
        )
    waiting.for_removal(source.client, args, binding_id)


class Bind(command.ShowOne):
    """Open a channel on a network, and show the URLs that guests dial.

    This also opts a network back in to a rule's channel. For an inbound
    channel, it says who may call, and offers the security group rule.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser)
        _add_place_arguments(parser)
        waiting.add_flags(parser)
        FORM.add_flags(parser, "create")
        inbound.add_flags(parser)

    def take_action(self, args: argparse.Namespace) -> command.Fields:
        require_place(args)
        channel = self.client.channels.find(args.channel)
        values = {"channel_id": channel.id}
        if args.network is not None:
            values["network_id"] = self.client.networks.find(args.network).id
        if args.server is not None:
            values["server_id"] = self.cloud.server(args.server)
        network_id = values.get("network_id")
        _PORTS.resolve(args, lambda name: self.cloud.port(name, network_id))
        _SUBNET.resolve(args, lambda name: self.cloud.subnet(name, network_id))
        more = _with_mode(FORM.patch(args, "create", {}))
        consent = inbound.Consent(self, args, channel)
        consent.before_binding()
        binding = self.client.bindings.create(**(more | values))
        _warn_of_port(self, binding)
        consent.after_binding(binding)
        return self.show(waiting.for_one(self.client, args, binding))


class Unbind(command.Command):
    """Close a channel on a network, and end its connections.

    If a rule made the binding, this opts the network out of that channel.
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_channel_argument(parser)
        _add_place_arguments(parser)
        waiting.add_flags(parser, waiting.REMOVED)

    def take_action(self, args: argparse.Namespace) -> None:
        require_place(args)
        _unbind(self, args, locate(self, args.channel, args).id)


class BindingCommand(command.Command):
    """A command under ``channel binding``."""

    def __new__(
        cls, app: Any, app_args: Any, cmd_name: str | None = None
    ) -> Any:
        # Cliff accepts abbreviations, so it reads "channel bind app blue"
        # as "channel binding approve blue". But "bind" is a whole command.
        words = (cmd_name or "").split()
        if words[1:2] != ["bind"]:
            return super().__new__(cls)
        bind = Bind(app, app_args, "channel bind")
        bind.leading_arguments = words[2:]
        return bind


class OneBinding(BindingCommand):
    """Takes a binding's id, or its channel and network."""

    #: It also takes --wait.
    WAITS = False

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "binding",
            metavar="<binding>",
            help="Binding (ID); or, with a network or --server, its channel "
            "(name or ID)",
        )
        _add_place_arguments(parser)
        super().add_arguments(parser)
        if self.WAITS:
            waiting.add_flags(parser)

    def binding(self, args: argparse.Namespace) -> "Binding":
        if args.network is not None or args.server is not None:
            return locate(self, args.binding, args)
        return self.client.bindings.get(_binding_id(args.binding))


def _binding_id(text: str) -> str:
    if binding_id := lookup.as_uuid(text):
        return binding_id
    raise exceptions.CommandError(
        f"{text!r} is not a binding id; 'channel binding list' shows them"
    )


class ListBindings(BindingCommand, command.Lister):
    """List the bindings of your networks, and of your own channels.

    Those that are open to your servers on other projects' networks are
    listed too.
    """

    COLUMNS = {
        "ID": "id",
        "Channel": "channel_name",
        "Network": "network_name",
        "Status": "status",
        "Endpoints": "endpoints",
        "Operating Status": "operating_status",
    }
    LONG_COLUMNS = {
        "Status Detail": "status_detail",
        "Channel ID": "channel_id",
        "Network ID": "network_id",
        "Server ID": "server_id",
        "Project": "project_id",
        "Mode": "mode",
        "Rule ID": "rule_id",
        "Operating Status Detail": "operating_status_detail",
        "Mandatory": "mandatory",
        "Read Only": "read_only",
    }
    FILTERS = [
        choice("mode", "mode", _MODES, "Only those in this mode"),
        choice(
            "decision",
            "decision",
            ["approved", "pending", "rejected"],
            "Only those of which the channel's owner said this",
        ),
        OneOf(
            "read_only",
            {
                "read-only": (True, "Only those that you may only look at"),
                "no-read-only": (False, "Leave those out"),
            },
        ),
        *map(filters.of, ("channel", "network", "server", "rule")),
        Value("host", "host", "Only those that this host serves", "<host>"),
    ]
    PROJECT_HELP = "Only those of this project"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--status",
            metavar="<status>",
            type=parsing.choice(*_STATUSES),
            help=f"Only those with this status: {', '.join(_STATUSES)}",
        )
        parser.add_argument(
            "--operating-status",
            metavar="<status>",
            type=parsing.choice(*_OPERATING_STATUSES),
            help="Only those with this operating status: "
            + ", ".join(_OPERATING_STATUSES),
        )

    def take_action(self, args: argparse.Namespace) -> command.Table:
        client, query = self.client, self.query(args)
        if "server_id" in query:
            query["server_id"] = self.cloud.server(query["server_id"])
        for key, collection in (
            ("channel_id", client.channels),
            ("network_id", client.networks),
            ("rule_id", client.rules),
        ):
            if key in query:
                query[key] = lookup.id_in(collection, query[key])
        if args.status is None and args.operating_status is None:
            return self.table(args, client.bindings.list(**query))
        # The API derives a status as it answers, so it cannot filter by one.
        everything = client.bindings.list(**(query | {"limit": None}))
        matches = (
            each
            for each in everything
            if args.status in (None, each.status)
            and args.operating_status
            in (None, each.operating_status or "UNKNOWN")
        )
        return self.table(args, itertools.islice(matches, args.limit))

    def fields(self, resource: "Resource") -> dict[str, Any]:
        fields = resource.to_dict()
        # A network may have no name, or none that the caller may see.
        name = fields.get("network_name") or fields.get("network_id")
        return fields | {"network_name": name}


class ShowBinding(OneBinding, command.ShowOne):
    """Show a binding, with its usage and the health of its backends."""

    WAITS = True

    def take_action(self, args: argparse.Namespace) -> command.Fields:
        return self.show(
            waiting.for_one(self.client, args, self.binding(args))
        )


class SetBinding(OneBinding, editing.Edit):
    """Change a binding's mode, or which ports it admits."""

    FORM = FORM
    WAITS = True

    def take_action(self, args: argparse.Namespace) -> None:
        change, binding = self.change(args), self.binding(args)
        _PORTS.resolve(
            args, lambda name: self.cloud.port(name, binding.network_id)
        )
        _SUBNET.resolve(
            args, lambda name: self.cloud.subnet(name, binding.network_id)
        )
        changed = self.client.bindings.edit(
            binding.id, lambda current: _with_mode(change(current))
        )
        if changed.mode != binding.mode:
            _warn_of_port(self, changed)
        waiting.for_one(self.client, args, changed)


class UnsetBinding(SetBinding):
    """Remove ports from those that a binding admits."""

    VERB = "unset"


class _Decision(OneBinding):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--revision",
            metavar="<revision>",
            type=parsing.positive,
            help="Fail unless the binding still has this revision, so as not "
            "to override someone else's decision",
        )


class ApproveBinding(_Decision):
    """Let a binding of your channel be served."""

    WAITS = True

    def take_action(self, args: argparse.Namespace) -> None:
        approved = self.client.bindings.approve(
            self.binding(args).id, revision=args.revision
        )
        waiting.for_one(self.client, args, approved)


class RejectBinding(_Decision):
    """Refuse a binding of your channel, and end its connections."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--reason",
            metavar="<text>",
            help="Why; the network's project is shown it",
        )

    def take_action(self, args: argparse.Namespace) -> None:
        self.client.bindings.reject(
            self.binding(args).id, revision=args.revision, reason=args.reason
        )


class DeleteBinding(BindingCommand):
    """Delete bindings by id; "channel unbind" takes names."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "binding", metavar="<binding>", nargs="+", help="Binding (ID)"
        )
        waiting.add_flags(parser, waiting.REMOVED)

    def take_action(self, args: argparse.Namespace) -> None:
        self.for_each(
            args.binding,
            lambda text: _unbind(self, args, _binding_id(text)),
        )
