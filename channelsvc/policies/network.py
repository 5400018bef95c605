"""Who may see networks. The project is the network's."""

from channelsvc.policies import base

RULES = base.Defaults()

SHOW = RULES.add(
    "network:show",
    base.READER,
    "List and show networks and their channels.",
    "GET /networks",
    "GET /networks/{network_id}",
    "GET /networks/{network_id}/channels",
)
LIST_ALL_PROJECTS = RULES.add(
    "network:list_all_projects",
    base.ADMIN,
    "List the networks of every project.",
    "GET /networks",
)
