"""``OS::Channel::Binding``."""

from collections.abc import Iterator
import contextlib
from typing import Any

from heat.common import exception
from heat.engine import attributes, constraints, properties, translation

from channelclient import errors, patches
from channelheat import base
from channelheat.base import Values, one_of, updatable

_Schema = properties.Schema
#: Work that yields whenever it must wait. Heat resumes it once a second.
Steps = Iterator[None]

#: The ``device_owner`` of the Neutron port of a binding in port mode.
_DEVICE_OWNER = "network:channel"
#: Statuses that only the channel's owner can end, so a stack does not wait.
_UP_TO_THE_OWNER = ("PENDING_APPROVAL", "DISABLED")
#: The properties that the API's fields name differently.
_FIELDS = {
    "channel": "channel_id",
    "network": "network_id",
    "server": "server_id",
    "subnet": "subnet_id",
    "ports": "port_ids",
}


def _custom(name: str) -> list[Any]:
    return [constraints.CustomConstraint(name)]


def _fields(values: Values) -> dict[str, Any]:
    return {_FIELDS.get(name, name): value for name, value in values.items()}


class Binding(base.ServiceResource):
    """A channel, open on one network or to one server.

    Only a change of network replaces it. Heat makes a replacement before it
    deletes the original, and on one network the two would claim the same
    ports. So what the API cannot change is unbound and bound again.
    """

    entity = "bindings"

    properties_schema = {
        "channel": updatable(
            _Schema.STRING,
            "The channel to open, by name or id.",
            required=True,
            constraints=_custom("channel.channel"),
        ),
        "network": _Schema(
            _Schema.STRING,
            "The network to open it on, by name or id.",
            constraints=_custom("neutron.network"),
        ),
        "mode": updatable(
            _Schema.STRING,
            "Serve on the link-local address, or on a Neutron port of the "
            "binding's own.",
            default="link_local",
            constraints=one_of("link_local", "port"),
        ),
        "subnet": updatable(
            _Schema.STRING,
            "In port mode, the subnet of the port, by name or id.",
            constraints=_custom("neutron.subnet"),
        ),
        "ip_address": updatable(
            _Schema.STRING,
            "In port mode, the address of the port.",
            constraints=_custom("ip_addr"),
        ),
        "ports": updatable(
            _Schema.LIST,
            "Admit only these Neutron ports, by name or id; by default, all.",
            schema=_Schema(
                _Schema.STRING, constraints=_custom("neutron.port")
            ),
        ),
        "server": updatable(
            _Schema.STRING, "For an rpc channel, the id of the one server."
        ),
        "alias": updatable(
            _Schema.STRING, "The server's {alias} in the channel's topic."
        ),
        "link": updatable(
            _Schema.STRING, "How a server with no network is reached."
        ),
    }

    attributes_schema = {
        "endpoints": base.live(attributes.Schema.LIST, "What guests dial."),
        "ip_address": base.live(
            attributes.Schema.STRING, "In port mode, the address of the port."
        ),
        "sources": base.live(
            attributes.Schema.LIST,
            "For an inbound channel, the addresses that calls come from.",
        ),
        "status": base.live(attributes.Schema.STRING, "Is it served?"),
        "status_detail": base.live(attributes.Schema.STRING, "If not, why."),
        "operating_status": base.live(
            attributes.Schema.STRING, "Do the backends answer?"
        ),
    }

    def translation_rules(self, props: Any) -> list[Any]:
        def resolve(name: str, client: str, finder: str, **more: str) -> Any:
            return translation.TranslationRule(
                props,
                translation.TranslationRule.RESOLVE,
                [name],
                client_plugin=self.client_plugin(client),
                finder=finder,
                **more,
            )

        in_neutron = "neutron", "find_resourceid_by_name_or_id"
        return [
            resolve("channel", self.default_client_name, "get_channel_id"),
            resolve("network", *in_neutron, entity="network"),
            resolve("subnet", *in_neutron, entity="subnet"),
            resolve("ports", *in_neutron, entity="port"),
        ]

    def validate(self) -> None:
        super().validate()
        # A reference to a resource that is yet to be made has no value.
        named = {k for k, v in self.properties.data.items() if v is not None}
        if not named & {"network", "server"}:
            raise exception.PropertyUnspecifiedError("network", "server")
        for name in named & {"subnet", "ip_address"}:
            if self.properties[name] and self.properties["mode"] != "port":
                raise exception.ResourcePropertyValueDependency(
                    prop1=name, prop2="mode", value="port"
                )

    def add_dependencies(self, deps: Any) -> None:
        """Come after the network's subnets, and go before them."""
        super().add_dependencies(deps)
        for other in self.stack.values():
            if not other.has_interface("OS::Neutron::Subnet"):
                continue
            # Validation reports bad properties, and says where they are.
            with contextlib.suppress(ValueError, TypeError):
                if other.properties["network"] == self.properties["network"]:
                    deps += (self, other)

    def handle_create(self) -> Steps:
        return self._bind(dict(self.properties))

    def handle_update(
        self, json_snippet: Any, tmpl_diff: Any, prop_diff: Values
    ) -> Steps:
        in_place = {"ports"}
        if "mode" in prop_diff:
            in_place |= {"mode", "subnet", "ip_address"}
        if not prop_diff.keys() <= in_place:
            # Until the update ends, self.properties has the old values.
            after = {**self.properties, **prop_diff}
            yield from self._unbind()
            self.resource_id_set(None)
            yield from self._bind(after)
        elif prop_diff:
            self.api.bindings.update(self.resource_id, **_fields(prop_diff))
            yield from self._await_service()

    def handle_delete(self) -> Steps:
        return self._unbind()

    def handle_check(self) -> None:
        self._is_settled()

    def parse_live_resource_data(
        self, resource_properties: Any, resource_data: Values
    ) -> Values:
        """Return what can be changed behind Heat's back."""
        return {
            "mode": resource_data["mode"],
            "ports": resource_data["port_ids"] or None,
        }

    def _finished(self, steps: Steps) -> bool:
        return next(steps, True) is True

    check_create_complete = _finished
    check_update_complete = _finished
    check_delete_complete = _finished

    def _bind(self, values: Values) -> Steps:
        binding = self.api.bindings.create(
            **patches.without_nulls(_fields(values))
        )
        self.resource_id_set(binding.id)
        return self._await_service()

    def _await_service(self) -> Steps:
        while not self._is_settled():
            yield

    def _is_settled(self) -> bool:
        """Tell whether hosts are done with it; raise if they have failed."""
        try:
            self.api.bindings.wait(self.resource_id, timeout=0)
        except errors.WaitTimeout:
            return False
        except errors.WaitFailed as error:
            if error.status not in _UP_TO_THE_OWNER:
                raise exception.ResourceInError(
                    resource_status=error.status, status_reason=error.detail
                ) from error
        return True

    def _unbind(self) -> Steps:
        """Delete it, and wait for its port, which would hold the subnet."""
        if self.resource_id is None:
            return
        with self.client_plugin().ignore_not_found:
            # One that a mandatory rule has taken over goes with its network.
            if self.api.bindings.get(self.resource_id).removable:
                self.api.bindings.delete(self.resource_id)
        neutron = self.client("openstack").network
        while any(
            neutron.ports(
                device_owner=_DEVICE_OWNER, device_id=self.resource_id
            )
        ):
            yield
