"""Who may see networks. The project is the network's."""

from channelsvc.policies import base

SHOW = "network:show"
LIST_ALL_PROJECTS = "network:list_all_projects"

RULES = [
    base.default(
        SHOW,
        base.READER,
        "List and show networks and their channels.",
        "GET /networks",
        "GET /networks/{network_id}",
        "GET /networks/{network_id}/channels",
    ),
    base.default(
        LIST_ALL_PROJECTS,
        base.ADMIN,
        "List the networks of every project.",
        "GET /networks",
    ),
]
