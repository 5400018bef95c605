"""Converts models to and from the JSON text that crosses the bus.

Fields that have their default are left out, so an agent that lags a release
meets a new field only where someone really uses the feature.
"""

import contextlib
import json
import logging
from typing import Any, TypeVar

import pydantic
import pydantic_core

from channelsvc.model import base
from channelsvc.model.wire.plan import (
    FIRST_FORMAT,
    FORMAT,
    BindingPlan,
    ChannelPlan,
    HostPlan,
    NetworkPlan,
    PlanRequest,
)

LOG = logging.getLogger(__name__)

_Model = TypeVar("_Model", bound=base.Model)


def dump(model: base.Model) -> str:
    """Return a model's wire form."""
    if isinstance(model, HostPlan | PlanRequest):
        return pydantic_core.to_json(fields(model)).decode()
    return model.model_dump_json(exclude_defaults=True)


def fields(model: base.Model) -> dict[str, Any]:
    """Return the JSON values that :func:`dump` encodes."""
    values = model.model_dump(mode="json", exclude_defaults=True)
    if isinstance(model, HostPlan | PlanRequest):
        # Its default is the reader's newest, which may not be the writer's.
        values["format"] = model.format
    return values


def load(model: type[_Model], text: object) -> _Model:
    """Read any message but a plan, ignoring a newer release's fields."""
    return model.model_validate_json(str(text), extra="ignore")


def load_plan(text: str) -> HostPlan:
    """Read a plan, closing the bindings that need a newer release.

    Serving one while ignoring a setting could open what should be closed.
    """
    with contextlib.suppress(pydantic.ValidationError):
        if (plan := HostPlan.model_validate_json(text)).format <= FORMAT:
            return plan
    return _close_unreadable(json.loads(text), FORMAT)


def for_reader(newest_format: int, text: str) -> str:
    """Return a plan, closed if its format is too new for the agent.

    The first release's agents would not notice that themselves.
    """
    if newest_format >= FIRST_FORMAT:
        return text
    return dump(_close_unreadable(json.loads(text), newest_format))


def _close_unreadable(plan: dict[str, Any], newest_format: int) -> HostPlan:
    """List as unreadable each binding that depends on an unreadable part."""
    networks, channels = plan.pop("networks", []), plan.pop("channels", [])
    known_format = plan.get("format", FORMAT) <= newest_format
    if not known_format:
        LOG.error(
            "Closing a plan of format %s; upgrade agents", plan["format"]
        )
    whole = known_format and _readable(HostPlan, plan)
    revisions = {each["id"]: each["revision"] for each in channels}
    kept = {
        x["id"]: x for x in channels if whole and _readable(ChannelPlan, x)
    }
    for network in networks:
        bindings = network.pop("bindings", [])
        if not (readable := whole and _readable(NetworkPlan, network)):
            for key in network.keys() - {"id", "revision", "anchors"}:
                del network[key]
        served, closed = [], network.setdefault("unreadable", [])
        for each in bindings:
            channel_id = each["channel_id"]
            if (
                readable
                and channel_id in kept
                and _readable(BindingPlan, each)
            ):
                served.append(each)
            else:
                ids = {"id": each["id"], "revision": each["revision"]}
                closed.append(
                    ids | {"channel_revision": revisions[channel_id]}
                )
        network["bindings"] = served
        if len(served) < len(bindings):
            # Staying behind makes the host ask again at each resync.
            network["revision"] -= 1
    parts = {"networks": networks, "channels": list(kept.values())}
    rest = plan if whole else {"format": newest_format}
    return HostPlan.model_validate_json(json.dumps(rest | parts))


def _readable(model: type[base.Model], fields: dict[str, Any]) -> bool:
    try:
        model.model_validate_json(json.dumps(fields))
    except pydantic.ValidationError as error:
        LOG.error(
            "Closing %s %s, whose %s this release cannot read; upgrade this "
            "agent",
            model.__name__,
            fields.get("id", "as a whole"),
            base.field_path(error.errors()[0]["loc"]) or "content",
        )
        return False
    return True
