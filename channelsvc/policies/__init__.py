"""The default access rules, a module for each resource."""

from oslo_config import cfg
from oslo_policy import policy

from channelsvc import conf as options
from channelsvc.policies import (
    agent,
    base,
    binding,
    channel,
    network,
    opt_out,
    preset,
    quota,
    rule,
    usage,
)


def list_rules() -> list[policy.RuleDefault]:
    """Return every default, for oslo.policy's generators too."""
    modules = (
        base,
        channel,
        binding,
        network,
        rule,
        opt_out,
        quota,
        usage,
        agent,
        preset,
    )
    return [default for module in modules for default in module.RULES]


def get_enforcer(conf: cfg.ConfigOpts | None = None) -> policy.Enforcer:
    """Return an enforcer of the defaults and of the operator's policy file.

    oslo.policy's own tools pass no configuration, and parse ``cfg.CONF``.
    """
    if conf is None:
        conf = options.parse(options.new(), [], cfg.CONF.config_file or None)
    enforcer = policy.Enforcer(conf)
    enforcer.register_defaults(list_rules())
    return enforcer
