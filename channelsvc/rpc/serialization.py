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
    FORMAT,
    BindingPlan,
    ChannelPlan,
    HostPlan,
    NetworkPlan,
    PlanRequest,
    UnreadableBinding,
)

LOG = logging.getLogger(__name__)

_Model = TypeVar("_Model", bound=base.Model)


def dump(model: base.Model) -> str:
    """Return a model's wire form."""
    return pydantic_core.to_json(fields(model)).decode()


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
    if newest_format >= FORMAT:
        return text
    return dump(_close_unreadable(json.loads(text), newest_format))


def _close_unreadable(plan: dict[str, Any], newest_format: int) -> HostPlan:
    """List as unreadable each binding that depends on an unreadable part."""
    networks, channels = plan.pop("networks", []), plan.pop("channels", [])
    rest = _read(HostPlan, plan)
    if rest and rest.format > newest_format:
        LOG.error("Closing a plan of format %d; upgrade agents", rest.format)
        rest = None
    kept = {x["id"]: rest and _read(ChannelPlan, x) for x in channels}
    revisions = {each["id"]: each["revision"] for each in channels}

    def close(fields: dict[str, Any]) -> NetworkPlan:
        bindings = fields.pop("bindings", [])
        network = rest and _read(NetworkPlan, fields)
        served, closed = [], []
        for each in bindings:
            channel_id = each["channel_id"]
            if (
                network
                and kept[channel_id]
                and (x := _read(BindingPlan, each))
            ):
                served.append(x)
            else:
                closed.append(
                    UnreadableBinding(
                        id=each["id"],
                        revision=each["revision"],
                        channel_revision=revisions[channel_id],
                    )
                )
        network = network or NetworkPlan(
            id=fields["id"],
            revision=fields["revision"],
            anchors=fields.get("anchors", []),
        )
        return network.model_copy(
            update={
                # Staying behind makes the host ask again at each resync.
                "revision": network.revision - bool(closed),
                "bindings": served,
                "unreadable": network.unreadable + closed,
            }
        )

    return HostPlan(
        format=newest_format,
        networks=[close(each) for each in networks],
        channels=[each for each in kept.values() if each],
        refreshed=rest.refreshed if rest else [],
    )


def _read(model: type[_Model], fields: dict[str, Any]) -> _Model | None:
    try:
        return model.model_validate_json(json.dumps(fields))
    except pydantic.ValidationError as error:
        LOG.error(
            "Closing %s %s, whose %s this release cannot read; upgrade this "
            "agent",
            model.__name__,
            fields.get("id", "as a whole"),
            base.field_path(error.errors()[0]["loc"]) or "content",
        )
        return None
