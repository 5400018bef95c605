"""Who may see presets, which are the same for everyone."""

from channelsvc.policies import base

RULES = base.Defaults()

SHOW = RULES.add(
    "preset:show",
    base.READER,
    "List and show presets.",
    "GET /presets",
    "GET /presets/{preset_name}",
)
