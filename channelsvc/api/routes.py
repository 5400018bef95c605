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
from channelsvc.api.schema.route import Body, Route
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
_channel = Body(_either_channel, "channel")
_binding = Body(views.BindingView, "binding")
_rule = Body(views.RuleView, "rule")
_quota = Body(views.QuotaView, "quota")
_tag_set = Body(tags.TagSet)
_channel_set = Body(networks.ChannelSet)

ROUTES = (
    Route("GET", "/", root.versions, Body(views.Versions), public=True),
    Route(
        "GET",
        "/v1",
        root.version,
        Body(views.Version, "version"),
        public=True,
    ),
    Route(
        "GET",
        "/v1/openapi.json",
        root.description,
        Body(dict[str, Any]),
        public=True,
    ),
    Route("GET", "/healthcheck", root.health, Body(views.Health), public=True),
    Route(
        "GET",
        "/v1/channels",
        channels.index,
        Body(_either_channel, "channels", many=True),
        query=channels.ChannelQuery,
    ),
    Route(
        "POST",
        "/v1/channels",
        channels.create,
        _channel,
        Body(channels.ChannelCreate, "channel"),
    ),
    Route("GET", _CHANNEL, channels.show, _channel),
    Route(
        "PATCH",
        _CHANNEL,
        channels.update,
        _channel,
        Body(channels.ChannelUpdate, "channel"),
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
        Body(views.BindingView, "bindings", many=True),
        query=bindings.BindingQuery,
    ),
    Route(
        "POST",
        "/v1/bindings",
        bindings.create,
        _binding,
        Body(BindingSpec, "binding"),
    ),
    Route("GET", _BINDING, bindings.show, _binding),
    Route(
        "PATCH",
        _BINDING,
        bindings.update,
        _binding,
        Body(bindings.BindingUpdate, "binding"),
    ),
    Route("DELETE", _BINDING, bindings.delete),
    Route("POST", _BINDING + "/approve", bindings.approve, _binding),
    Route("POST", _BINDING + "/reject", bindings.reject, _binding),
    Route(
        "GET",
        _BINDING + "/diagnosis",
        diagnoses.show,
        Body(Diagnosis, "diagnosis"),
        query=diagnoses.GuestQuery,
    ),
    Route(
        "GET",
        "/v1/networks",
        networks.index,
        Body(views.NetworkView, "networks", many=True),
        query=networks.NetworkQuery,
    ),
    Route("GET", _NETWORK, networks.show, Body(views.NetworkView, "network")),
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
        Body(views.RuleView, "rules", many=True),
        query=rules.RuleQuery,
    ),
    Route("POST", "/v1/rules", rules.create, _rule, Body(RuleSpec, "rule")),
    Route("GET", _RULE, rules.show, _rule),
    Route("PATCH", _RULE, rules.update, _rule, Body(RuleSpec, "rule")),
    Route("DELETE", _RULE, rules.delete),
    Route(
        "GET",
        "/v1/quotas",
        quotas.index,
        Body(views.QuotaView, "quotas", many=True),
        query=quotas.QuotaQuery,
    ),
    Route(
        "GET",
        "/v1/quotas/defaults",
        quotas.defaults,
        Body(views.Counts, "quota"),
    ),
    Route("GET", _QUOTA, quotas.show, _quota),
    Route("PATCH", _QUOTA, quotas.update, _quota, Body(QuotaSpec, "quota")),
    Route("DELETE", _QUOTA, quotas.delete),
    Route(
        "GET",
        "/v1/agents",
        agents.index,
        Body(views.AgentView, "agents", many=True),
        query=agents.AgentQuery,
    ),
    Route(
        "GET",
        "/v1/agents/{host}",
        agents.show,
        Body(views.AgentView, "agent"),
    ),
    Route("DELETE", "/v1/agents/{host}", agents.delete),
    Route(
        "GET",
        "/v1/presets",
        presets.index,
        Body(Preset, "presets", many=True),
    ),
    Route(
        "GET",
        "/v1/presets/{preset_name}",
        presets.show,
        Body(Preset, "preset"),
    ),
)


def at(path: str) -> dict[str, Route]:
    """Return the routes, by method, of the first pattern that fits a path."""
    for route in ROUTES:
        if route.match(path) is not None:
            return {r.method: r for r in ROUTES if r.path == route.path}
    return {}
