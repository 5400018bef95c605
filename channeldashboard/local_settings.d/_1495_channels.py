# Horizon runs this inside its settings module, which defines both names.
# ruff: noqa: F821
from importlib import resources

POLICY_FILES.setdefault("channel", "channel_policy.yaml")
DEFAULT_POLICY_FILES.setdefault(
    "channel", str(resources.files("channeldashboard") / "conf/channel.yaml")
)
