"""The route table. Dispatch, OpenAPI and the API reference all read it."""

from typing import Any

from channelsvc.api.controllers import (
    agents,
    bindings,
    channels,
    diagnoses,
    networks,
    presets,
    quotas,
    root,
    rules,
    shares,
    tags,
)
from channelsvc.api.schema import views
from channelsvc.api.schema.route import Route, Shape
from channelsvc.model import text
from channelsvc.model.intent.binding import BindingSpec
from channelsvc.model.intent.preset import Preset
from channelsvc.model.intent.quota import QuotaSpec
from channelsvc.model.intent.rule import RuleSpec
from channelsvc.model.observed.diagnosis import Diagnosis

#: The type of each path parameter.
PARAMETERS: dict[str, Any] = {
    "binding_id": text.Uuid,
    "channel_id": text.Uuid,
    "host": text.Name,
    "network_id": text.Uuid,
    "preset_name": text.Name,
    "project_id": text.ProjectId,
    "rule_id": text.Uuid,
    "tag": text.Tag,
}

_CHANNEL = "/v1/channels/{channel_id}"
_BINDING = "/v1/bindings/{binding_id}"
_NETWORK = "/v1/networks/{network_id}"
_RULE = "/v1/rules/{rule_id}"
_QUOTA = "/v1/quotas/{project_id}"

_either_channel: Any = views.OwnedChannel | views.OfferedChannel
_channel = Shape(_either_channel, "channel")
_binding = Shape(views.BindingView, "binding")
_rule = Shape(views.RuleView, "rule")
_quota = Shape(views.QuotaView, "quota")
_tag_set = Shape(tags.TagSet)
_channel_set = Shape(networks.ChannelSet)

ROUTES = (
    Route("GET", "/", root.versions, Shape(views.Versions), public=True),
    Route(
        "GET",
        "/v1",
        root.version,
        Shape(views.Version, "version"),
        public=True,
    ),
    Route(
        "GET",
        "/v1/openapi.json",
        root.description,
        Shape(dict[str, Any]),
        public=True,
    ),
    Route(
        "GET", "/healthcheck", root.health, Shape(views.Health), public=True
    ),
    Route(
        "GET",
        "/v1/channels",
        channels.index,
        Shape(_either_channel, "channels", many=True),
        query=channels.ChannelQuery,
    ),
    Route(
        "POST",
        "/v1/channels",
        channels.create,
        _channel,
        Shape(channels.ChannelCreate, "channel"),
    ),
    Route("GET", _CHANNEL, channels.show, _channel),
    Route(
        "PATCH",
        _CHANNEL,
        channels.update,
        _channel,
        Shape(channels.ChannelUpdate, "channel"),
    ),
    Route("DELETE", _CHANNEL, channels.delete, query=channels.DeleteQuery),
    Route("PUT", _CHANNEL + "/projects/{project_id}", shares.add),
    Route("DELETE", _CHANNEL + "/projects/{project_id}", shares.remove),
    Route("GET", _CHANNEL + "/tags", tags.index, _tag_set),
    Route("PUT", _CHANNEL + "/tags", tags.replace, _tag_set, _tag_set),
    Route("DELETE", _CHANNEL + "/tags", tags.clear),
    Route("GET", _CHANNEL + "/tags/{tag}", tags.check),
    Route("PUT", _CHANNEL + "/tags/{tag}", tags.add),
    Route("DELETE", _CHANNEL + "/tags/{tag}", tags.remove),
    Route(
        "GET",
        "/v1/bindings",
        bindings.index,
        Shape(views.BindingView, "bindings", many=True),
        query=bindings.BindingQuery,
    ),
    Route(
        "POST",
        "/v1/bindings",
        bindings.create,
        _binding,
        Shape(BindingSpec, "binding"),
    ),
    Route("GET", _BINDING, bindings.show, _binding),
    Route(
        "PATCH",
        _BINDING,
        bindings.update,
        _binding,
        Shape(bindings.BindingUpdate, "binding"),
    ),
    Route("DELETE", _BINDING, bindings.delete),
    Route("POST", _BINDING + "/approve", bindings.approve, _binding),
    Route("POST", _BINDING + "/reject", bindings.reject, _binding),
    Route(
        "GET",
        _BINDING + "/diagnosis",
        diagnoses.show,
        Shape(Diagnosis, "diagnosis"),
        query=diagnoses.GuestQuery,
    ),
    Route(
        "GET",
        "/v1/networks",
        networks.index,
        Shape(views.NetworkView, "networks", many=True),
        query=networks.NetworkQuery,
    ),
    Route("GET", _NETWORK, networks.show, Shape(views.NetworkView, "network")),
    Route("GET", _NETWORK + "/channels", networks.show_channels, _channel_set),
    Route(
        "PUT",
        _NETWORK + "/channels",
        networks.replace_channels,
        _channel_set,
        _channel_set,
    ),
    Route(
        "GET",
        "/v1/rules",
        rules.index,
        Shape(views.RuleView, "rules", many=True),
        query=rules.RuleQuery,
    ),
    Route("POST", "/v1/rules", rules.create, _rule, Shape(RuleSpec, "rule")),
    Route("GET", _RULE, rules.show, _rule),
    Route("PATCH", _RULE, rules.update, _rule, Shape(RuleSpec, "rule")),
    Route("DELETE", _RULE, rules.delete),
    Route(
        "GET",
        "/v1/quotas",
        quotas.index,
        Shape(views.QuotaView, "quotas", many=True),
        query=quotas.QuotaQuery,
    ),
    Route(
        "GET",
        "/v1/quotas/defaults",
        quotas.defaults,
        Shape(views.Counts, "quota"),
    ),
    Route("GET", _QUOTA, quotas.show, _quota),
    Route("PATCH", _QUOTA, quotas.update, _quota, Shape(QuotaSpec, "quota")),
    Route("DELETE", _QUOTA, quotas.delete),
    Route(
        "GET",
        "/v1/agents",
        agents.index,
        Shape(views.AgentView, "agents", many=True),
        query=agents.AgentQuery,
    ),
    Route(
        "GET",
        "/v1/agents/{host}",
        agents.show,
        Shape(views.AgentView, "agent"),
    ),
    Route("DELETE", "/v1/agents/{host}", agents.delete),
    Route(
        "GET",
        "/v1/presets",
        presets.index,
        Shape(Preset, "presets", many=True),
    ),
    Route(
        "GET",
        "/v1/presets/{preset_name}",
        presets.show,
        Shape(Preset, "preset"),
    ),
)


def at(path: str) -> dict[str, Route]:
    """Return the routes, by method, of the first pattern that fits a path."""
    for route in ROUTES:
        if route.match(path) is not None:
            return {r.method: r for r in ROUTES if r.path == route.path}
    return {}
