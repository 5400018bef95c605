"""Who may see and undo opt-outs. The project is the network's."""

from channelsvc.policies import base

RULES = base.Defaults()

SHOW = RULES.add(
    "opt_out:show",
    base.READER,
    "List and show the channels that networks have opted out of.",
    "GET /opt_outs",
    "GET /opt_outs/{opt_out_id}",
)
LIST_ALL_PROJECTS = RULES.add(
    "opt_out:list_all_projects",
    base.ADMIN,
    "List the opt-outs of every project.",
    "GET /opt_outs",
)
DELETE = RULES.add(
    "opt_out:delete",
    base.MEMBER,
    "Undo an opt-out, so that rules bind the channel again.",
    "DELETE /opt_outs/{opt_out_id}",
)
