"""The handlers for presets."""

import contextlib
import functools
from importlib import resources

import yaml

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.schema import microversions
from channelsvc.api.schema.route import Reply
from channelsvc.model import errors
from channelsvc.model.base import quote
from channelsvc.model.intent.channel import ChannelSpec
from channelsvc.model.intent.preset import Preset
from channelsvc.policies import preset as policy


def index(context: RequestContext) -> Reply:
    """List presets.

    To use one, add a name and backends to its channel, and create that.
    """
    context.access.require(policy.SHOW)
    return Reply(list(_presets(context.version).values()))


def show(context: RequestContext, preset_name: str) -> Reply:
    """Show a preset."""
    context.access.require(policy.SHOW)
    presets = _presets(context.version)
    if preset := presets.get(preset_name.lower()):
        return Reply(preset)
    raise errors.NotFound(
        f"there is no preset {quote(preset_name)}; use one of "
        + ", ".join(presets)
    )


@functools.cache
def _presets(version: str) -> dict[str, Preset]:
    """Return those that a client of a microversion can create."""
    source = resources.files("channelsvc.api") / "presets.yaml"
    entries = yaml.safe_load(source.read_text(encoding="utf-8"))
    usable = {}
    for preset in map(Preset.model_validate, entries):
        with contextlib.suppress(errors.Invalid):
            microversions.check_request(ChannelSpec, preset.channel, version)
            usable[preset.name] = preset
    return usable
