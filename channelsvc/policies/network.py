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
SHOW_SHARED = RULES.add(
    "network:show_shared",
    base.READER,
    "See the channels that are open to the project's servers on another "
    "project's network. Checked for the caller's project.",
    "GET /networks",
    "GET /networks/{network_id}",
    "GET /networks/{network_id}/channels",
    "GET /bindings",
    "GET /bindings/{binding_id}",
    "GET /bindings/{binding_id}/diagnosis",
)
LIST_ALL_PROJECTS = RULES.add(
    "network:list_all_projects",
    base.ADMIN,
    "List the networks of every project.",
    "GET /networks",
)
