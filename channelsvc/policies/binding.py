"""Who may do what with bindings. The project is the network's."""

from channelsvc.policies import base

SHOW = "binding:show"
LIST_ALL_PROJECTS = "binding:list_all_projects"
SHOW_HOSTS = "binding:show_hosts"
DIAGNOSE = "binding:diagnose"
CREATE = "binding:create"
UPDATE = "binding:update"
DELETE = "binding:delete"
APPROVE = "binding:approve"

RULES = [
    base.default(
        SHOW,
        base.READER,
        "List and show bindings. Checked for the network's project, then for "
        "the channel's.",
        "GET /bindings",
        "GET /bindings/{binding_id}",
    ),
    base.default(
        LIST_ALL_PROJECTS,
        base.ADMIN,
        "List the bindings of every project.",
        "GET /bindings",
    ),
    base.default(
        SHOW_HOSTS,
        base.ADMIN,
        "See the names of the hosts that serve a binding.",
        "GET /bindings",
        "GET /bindings/{binding_id}",
    ),
    base.default(
        DIAGNOSE,
        base.READER,
        "Diagnose a binding, which has hosts connect to its backends. "
        "Checked for the network's project, then for the channel's.",
        "GET /bindings/{binding_id}/diagnosis",
    ),
    base.default(
        CREATE,
        base.MEMBER,
        "Bind a channel to a network or a server.",
        "POST /bindings",
        "PUT /networks/{network_id}/channels",
    ),
    base.default(
        UPDATE,
        base.MEMBER,
        "Change which ports a binding admits.",
        "PATCH /bindings/{binding_id}",
    ),
    base.default(
        DELETE,
        base.MEMBER,
        "Unbind, or opt out of a rule.",
        "DELETE /bindings/{binding_id}",
        "PUT /networks/{network_id}/channels",
    ),
    base.default(
        APPROVE,
        base.MEMBER,
        "Approve or reject a binding, bind with no approval, set an alias, "
        "and bind any server. Checked for the channel's project.",
        "POST /bindings/{binding_id}/approve",
        "POST /bindings/{binding_id}/reject",
        "POST /bindings",
    ),
]
