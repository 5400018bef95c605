"""``OS::Channel::Channel``."""

from collections.abc import Collection
from typing import Any

from heat.common import exception
from heat.engine import attributes, constraints, event, properties

from channelclient import errors, patches
from channelheat import base
from channelheat.base import Values, one_of, updatable

_Schema = properties.Schema
_PORT = [constraints.Range(1, 65535)]
_BACKEND = {
    "host": _Schema(_Schema.STRING, "An IP address or a host name."),
    "port_id": _Schema(_Schema.STRING, "In place of host, a Neutron port."),
    "port": _Schema(
        _Schema.INTEGER, "By default, the one dialled.", constraints=_PORT
    ),
    "weight": _Schema(_Schema.INTEGER, "Its share of new connections."),
    "backup": _Schema(_Schema.BOOLEAN, "Used only while others are down."),
    "drain": _Schema(_Schema.BOOLEAN, "It gets no new connection."),
}


def _strings(description: str) -> Any:
    return updatable(_Schema.LIST, description, schema=_Schema(_Schema.STRING))


def _word(description: str, *words: str) -> Any:
    return updatable(_Schema.STRING, description, constraints=one_of(*words))


class Channel(base.ServiceResource):
    """A service on offer to guests, or a way into them.

    A property that is left out has the channel API's default.
    """

    entity = "channels"

    properties_schema = {
        "name": updatable(_Schema.STRING, "By default, Heat makes one up."),
        "description": updatable(_Schema.STRING, "What the service is."),
        "protocol": _Schema(
            _Schema.STRING,
            "What guests speak.",
            required=True,
            constraints=one_of("http", "tcp", "udp", "tcp_udp", "tls", "rpc"),
        ),
        "direction": _Schema(
            _Schema.STRING,
            "Whether guests dial its backends, or its callers dial guests.",
            default="outbound",
            constraints=one_of("outbound", "inbound"),
        ),
        "callers": _Schema(
            _Schema.STRING,
            "Whose members may dial an inbound channel.",
            default="owner",
            constraints=one_of("owner", "guest_project"),
        ),
        "project_id": _Schema(
            _Schema.STRING, "Its owner; by default, the stack's project."
        ),
        "ports": updatable(
            _Schema.LIST,
            "What guests dial or, if it is inbound, listen on.",
            schema=_Schema(_Schema.INTEGER, constraints=_PORT),
        ),
        "hostnames": _strings("The names that guests must ask for."),
        "backends": updatable(
            _Schema.LIST,
            "The servers behind it.",
            schema=_Schema(_Schema.MAP, schema=_BACKEND),
        ),
        "balance": _word("How a backend is chosen.", "round_robin", "source"),
        "visibility": _word(
            "Which projects may use it.", "private", "shared", "public"
        ),
        "shared_with": _strings("The ids of the projects that may use it."),
        "approval": _word("How bindings are approved.", "auto", "manual"),
        "require": _word(
            "The least identity that a caller needs.",
            *("network", "project", "port", "instance"),
        ),
        "identity": _word("How callers are named.", "strict", "holder"),
        "source_address": _word(
            "The source that backends are told.", "guest", "stable"
        ),
        "proxy_protocol": updatable(_Schema.BOOLEAN, "Send PROXY v2."),
        "proxy_tlvs": updatable(_Schema.BOOLEAN, "Put ids in that header."),
        "idle_timeout": updatable(_Schema.INTEGER, "Seconds; 0 means never."),
        "limits": updatable(_Schema.MAP, "Allowances, as in the API."),
        "health_check": updatable(_Schema.MAP, "A probe, as in the API."),
        "http": updatable(_Schema.MAP, "HTTP settings, as in the API."),
        "rpc": updatable(_Schema.MAP, "RPC settings, as in the API."),
        "signing_secret": updatable(
            _Schema.STRING,
            "The key of X-Channel-Signature. Use a hidden parameter.",
        ),
        "enabled": updatable(_Schema.BOOLEAN, "If false, it serves nobody."),
        "delegated": updatable(_Schema.BOOLEAN, "Its project manages it."),
        "tags": _strings("Labels to filter by."),
        "cascade": updatable(
            _Schema.BOOLEAN,
            "Deleting it also deletes the bindings and rules that are "
            "outside the stack. Otherwise they make the deletion fail.",
            default=False,
        ),
    }

    attributes_schema = {
        "name": base.live(attributes.Schema.STRING, "Its name."),
        "project_id": base.live(attributes.Schema.STRING, "Its owner."),
        "ports": base.live(attributes.Schema.LIST, "Its ports."),
        "hostnames": base.live(attributes.Schema.LIST, "Its host names."),
    }

    def validate(self) -> None:
        super().validate()
        private = self.properties["visibility"] == "private"
        if private and self.properties["shared_with"]:
            raise exception.StackValidationFailed(
                message="shared_with: does not apply when the visibility is "
                "private; leave one of them out"
            )

    def handle_create(self) -> None:
        channel = self.api.channels.create(**self._fields(self.properties))
        self.resource_id_set(channel.id)
        self._share(self.properties["shared_with"] or (), ())

    def handle_update(
        self, json_snippet: Any, tmpl_diff: Any, prop_diff: Values
    ) -> None:
        # Until this returns, self.properties has the old values.
        after = {**self.properties, **prop_diff}
        patch = patches.between(
            self._fields(self.properties), self._fields(after)
        )
        channel = self.api.channels.update(self.resource_id, **patch)
        if "shared_with" in prop_diff or self.properties["shared_with"]:
            self._share(after["shared_with"] or (), channel.shared_with or ())

    def handle_check(self) -> None:
        self.api.channels.get(self.resource_id)

    def handle_delete(self) -> None:
        if self.resource_id is not None:
            with self.client_plugin().ignore_not_found:
                self.api.channels.delete(
                    self.resource_id, cascade=self.properties["cascade"]
                )

    def needs_replace_failed(self) -> bool:
        """Keep one that exists, since other stacks may have bound it."""
        if self.resource_id is None or self.action != self.UPDATE:
            return True
        try:
            self.api.channels.get(self.resource_id)
        except errors.NotFound:
            return True
        return False

    def _fields(self, values: Values) -> Any:
        """Return the API's fields for some values of the properties."""
        fields = patches.without_nulls(dict(values))
        fields.pop("cascade", None)
        if fields.pop("shared_with", None):
            fields.setdefault("visibility", "shared")
        fields.setdefault("name", self.physical_resource_name())
        return fields

    def _share(
        self, wanted: Collection[str], present: Collection[str]
    ) -> None:
        for project_id in {*present} - {*wanted}:
            self.api.channels.remove_project(self.resource_id, project_id)
        for project_id in {*wanted} - {*present}:
            self.api.channels.add_project(self.resource_id, project_id)

    def _add_event(self, action: str, status: str, reason: str) -> None:
        """Record an event without the properties.

        Heat would show them to every reader in the project, with the values
        of hidden parameters filled in.
        """
        physical_id = self.resource_id or self.physical_resource_name()
        record = event.Event(
            *(self.context, self.stack, action, status, reason, physical_id),
            resource_prop_data_id=None,
            resource_properties=None,
            resource_name=self.name,
            resource_type=self.type(),
        )
        record.store()
        self.stack.dispatch_event(record)
