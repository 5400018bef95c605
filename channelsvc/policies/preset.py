"""Who may see presets, which are the same for everyone."""

from channelsvc.policies import base

SHOW = "preset:show"

RULES = [
    base.default(
        SHOW,
        base.READER,
        "List and show presets.",
        "GET /presets",
        "GET /presets/{preset_name}",
    ),
]
