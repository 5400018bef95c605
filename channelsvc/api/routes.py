"""The route table. Dispatch, OpenAPI and the API reference all read it."""

from typing import Any

from channelsvc.api.controllers import (
    agents,
    batches,
    bindings,
    caller,
    channels,
    connections,
    diagnoses,
    networks,
    opt_outs,
    presets,
    quotas,
    root,
    rules,
    shares,
    tags,
    targets,
    usage,
)
from channelsvc.api.schema import views
from channelsvc.api.schema.connections import ConnectionList
from channelsvc.api.schema.route import Body, Route
from channelsvc.model.diagnosis import Diagnosis
from channelsvc.model.intent.binding import BindingSpec
from channelsvc.model.intent.opt_out import OptOut
from channelsvc.model.intent.preset import Preset
from channelsvc.model.intent.quota import QuotaSpec
from channelsvc.model.intent.rule import RuleSpec
from channelsvc.model.usage import DailyUsage

_CHANNEL = "/v1/channels/{channel_id}"
_BINDING = "/v1/bindings/{binding_id}"
_NETWORK = "/v1/networks/{network_id}"
_RULE = "/v1/rules/{rule_id}"
_OPT_OUT = "/v1/opt_outs/{opt_out_id}"
_QUOTA = "/v1/quotas/{project_id}"
_AGENT = "/v1/agents/{host}"

_either_channel: Any = views.OwnedChannel | views.OfferedChannel
_channel = Body(_either_channel, "channel")
_new_channel = Body(views.ChannelCreate, "channel")
_channel_patch = Body(views.ChannelUpdate, "channel")
_binding = Body(views.BindingView, "binding")
_new_binding = Body(BindingSpec, "binding")
_binding_patch = Body(views.BindingUpdate, "binding")
_approval = Body(views.Approval, optional=True)
_rejection = Body(views.Rejection, optional=True)
_network = Body(views.NetworkView, "network")
_rule = Body(views.RuleView, "rule")
_opt_out = Body(OptOut, "opt_out")
_quota = Body(views.QuotaView, "quota")
_default_quota = Body(views.Counts, "quota")
_agent = Body(views.AgentView, "agent")
_agent_patch = Body(views.AgentUpdate, "agent")
_preset = Body(Preset, "preset")
_caller = Body(views.Caller, "caller")
_tag_set = Body(tags.TagSet)
_channel_set = Body(networks.ChannelSet)


def _public(path: str, handler: Any, response: Body) -> Route:
    return Route("GET", path, handler, response, public=True)


def _list(
    handler: Any, item: Body, query: Any = None, since: str = "1.0"
) -> Route:
    """Return the route that lists a resource, under the plural of its key."""
    page = Body(item.model, f"{item.key}s", many=True)
    return Route(
        "GET", f"/v1/{page.key}", handler, page, query=query, since=since
    )


ROUTES = (
    _public("/", root.versions, Body(views.Versions)),
    _public("/v1", root.version, Body(views.Version, "version")),
    _public("/v1/openapi.json", root.description, Body(dict[str, Any])),
    _public("/healthcheck", root.health, Body(views.Health)),
    _list(channels.index, _channel, channels.ChannelQuery),
    Route(
        "POST",
        "/v1/channels",
        channels.create,
        _channel,
        _new_channel,
        query=channels.CreateQuery,
    ),
    Route("GET", _CHANNEL, channels.show, _channel),
    Route("PATCH", _CHANNEL, channels.update, _channel, _channel_patch),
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
        _CHANNEL + "/targets",
        targets.index,
        Body(views.TargetView, "targets", many=True),
        query=targets.TargetQuery,
        since="1.1",
    ),
    Route(
        "GET",
        _CHANNEL + "/connections",
        connections.index,
        Body(ConnectionList),
        query=connections.ConnectionQuery,
        since="1.2",
    ),
    Route(
        "GET",
        "/v1/servers/{server_id}/ports",
        targets.of_server,
        Body(views.TargetView, "ports", many=True),
        since="1.1",
    ),
    _list(bindings.index, _binding, bindings.BindingQuery),
    Route("POST", "/v1/bindings", bindings.create, _binding, _new_binding),
    Route("GET", _BINDING, bindings.show, _binding),
    Route("PATCH", _BINDING, bindings.update, _binding, _binding_patch),
    Route("DELETE", _BINDING, bindings.delete),
    Route(
        "POST", _BINDING + "/approve", bindings.approve, _binding, _approval
    ),
    Route("POST", _BINDING + "/reject", bindings.reject, _binding, _rejection),
    Route(
        "GET",
        _BINDING + "/diagnosis",
        diagnoses.show,
        Body(Diagnosis, "diagnosis"),
        query=diagnoses.GuestQuery,
    ),
    Route(
        "GET",
        "/v1/removals/{binding_id}",
        bindings.removal,
        Body(views.Removal, "removal"),
        since="1.2",
    ),
    _list(networks.index, _network, networks.NetworkQuery),
    Route("GET", _NETWORK, networks.show, _network),
    Route("GET", _NETWORK + "/channels", networks.show_channels, _channel_set),
    Route(
        "PUT",
        _NETWORK + "/channels",
        networks.replace_channels,
        _channel_set,
        _channel_set,
    ),
    _list(rules.index, _rule, rules.RuleQuery),
    Route("POST", "/v1/rules", rules.create, _rule, Body(RuleSpec, "rule")),
    Route("GET", _RULE, rules.show, _rule),
    Route("PATCH", _RULE, rules.update, _rule, Body(RuleSpec, "rule")),
    Route("DELETE", _RULE, rules.delete),
    _list(opt_outs.index, _opt_out, opt_outs.OptOutQuery, since="1.1"),
    Route(
        "POST",
        "/v1/opt_outs",
        opt_outs.create,
        _opt_out,
        Body(opt_outs.NewOptOut, "opt_out"),
        since="1.2",
    ),
    Route("GET", _OPT_OUT, opt_outs.show, _opt_out, since="1.1"),
    Route("DELETE", _OPT_OUT, opt_outs.delete, since="1.1"),
    _list(quotas.index, _quota, quotas.QuotaQuery),
    Route("GET", "/v1/quotas/defaults", quotas.defaults, _default_quota),
    Route("GET", _QUOTA, quotas.show, _quota),
    Route("PATCH", _QUOTA, quotas.update, _quota, Body(QuotaSpec, "quota")),
    Route("DELETE", _QUOTA, quotas.delete),
    Route(
        "GET",
        "/v1/usage",
        usage.index,
        Body(DailyUsage, "usage", many=True),
        query=usage.UsageQuery,
        since="1.2",
    ),
    _list(agents.index, _agent, agents.AgentQuery),
    Route("GET", _AGENT, agents.show, _agent),
    Route("PATCH", _AGENT, agents.update, _agent, _agent_patch, since="1.2"),
    Route("DELETE", _AGENT, agents.delete),
    _list(presets.index, _preset),
    Route("GET", "/v1/presets/{preset_name}", presets.show, _preset),
    Route("GET", "/v1/caller", caller.show, _caller, since="1.2"),
    Route(
        "POST",
        "/v1/batches",
        batches.create,
        Body(batches.Results, "batch"),
        Body(batches.Batch, "batch"),
        since="1.2",
        action=True,
    ),
)


def at(path: str) -> dict[str, Route]:
    """Return the routes, by method, of the first pattern that fits a path."""
    for route in ROUTES:
        if route.match(path) is not None:
            return {r.method: r for r in ROUTES if r.path == route.path}
    return {}
