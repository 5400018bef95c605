"""The panel's tabs, each with the policy rule that lets a user see it."""

from channeldashboard import paging
from channeldashboard.admin import (
    agents,
    approvals,
    channels,
    opt_outs,
    quotas,
    rules,
    usage,
)

index = paging.index_view(
    {
        channels.Channels: "channel:list_all_projects",
        channels.Presets: "preset:show",
        approvals.Queue: "binding:list_all_projects",
        approvals.Bindings: "binding:list_all_projects",
        rules.Rules: "rule:show",
        opt_outs.OptOuts: "opt_out:list_all_projects",
        quotas.Quotas: "quota:list",
        usage.Usage: "usage:list_all_projects",
        agents.Agents: "agent:show",
    }
)
