"""Models as they cross the bus: JSON text with the defaults left out.

A field that is not in use is not sent, so an agent that lags a release meets
a new field only where someone really uses the feature.
"""

import json
import logging
from typing import Any

import pydantic
import pydantic_core

from channelsvc.model import base
from channelsvc.model.wire.plan import (
    BindingPlan,
    ChannelPlan,
    HostPlan,
    NetworkPlan,
    PlanRequest,
)

LOG = logging.getLogger(__name__)


def dump(model: base.Model) -> str:
    """Return a model's wire form."""
    fields = model.model_dump(mode="json", exclude_defaults=True)
    if isinstance(model, HostPlan | PlanRequest):
        # Its default is the reader's newest, which may not be the writer's.
        fields["format"] = model.format
    return pydantic_core.to_json(fields).decode()


def dump_plan(rest: HostPlan, networks: list[str]) -> str:
    """Return what :func:`dump` would, had ``rest`` these dumped networks."""
    if not networks:
        return dump(rest)
    return f'{{"networks":[{",".join(networks)}],{dump(rest)[1:]}'


def load_plan(text: str) -> HostPlan:
    """Read a plan, without the bindings that need a newer release.

    Serving one while ignoring a setting could open what should be closed.
    """
    try:
        return HostPlan.model_validate_json(text)
    except pydantic.ValidationError:
        plan = json.loads(text)
    channels = plan.get("channels", [])
    revisions = {channel["id"]: channel["revision"] for channel in channels}
    plan["channels"] = _readable(ChannelPlan, channels)
    channel_ids = {channel["id"] for channel in plan["channels"]}
    for network in plan.get("networks", []):
        wanted = network.get("bindings", [])
        network["bindings"] = [
            binding
            for binding in _readable(BindingPlan, wanted)
            if binding["channel_id"] in channel_ids
        ]
        network["unreadable"] = [
            {
                "id": binding["id"],
                "revision": binding["revision"],
                "channel_revision": revisions[binding["channel_id"]],
            }
            for binding in wanted
            if binding not in network["bindings"]
        ]
        if network["unreadable"]:
            # Staying behind makes the host fetch it again once upgraded.
            network["revision"] -= 1
    plan["networks"] = _readable(NetworkPlan, plan.get("networks", []))
    return HostPlan.model_validate_json(json.dumps(plan))


def _readable(
    model: type[base.Model], items: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    kept = []
    for item in items:
        try:
            model.model_validate_json(json.dumps(item))
        except pydantic.ValidationError as error:
            LOG.error(
                "Leaving out %s %s, whose %s this release cannot read; "
                "upgrade this agent",
                model.__name__,
                item.get("id"),
                base.field_path(error.errors()[0]["loc"]) or "content",
            )
        else:
            kept.append(item)
    return kept
