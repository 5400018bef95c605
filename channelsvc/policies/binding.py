"""Who may do what with bindings. The project is the network's."""

from channelsvc.policies import base

RULES = base.Defaults()
_READS = "GET /bindings", "GET /bindings/{binding_id}"

SHOW = RULES.add(
    "binding:show",
    base.READER,
    "List and show bindings. Checked for the network's project, then for "
    "the channel's.",
    *_READS,
)
LIST_ALL_PROJECTS = RULES.add(
    "binding:list_all_projects",
    base.ADMIN,
    "List the bindings of every project.",
    "GET /bindings",
)
SHOW_HOSTS = RULES.add(
    "binding:show_hosts",
    base.ADMIN,
    "See the names of the hosts that serve a binding.",
    *_READS,
)
DIAGNOSE = RULES.add(
    "binding:diagnose",
    base.READER,
    "Diagnose a binding, which has hosts connect to its backends. "
    "Checked for the network's project, then for the channel's.",
    "GET /bindings/{binding_id}/diagnosis",
)
CREATE = RULES.add(
    "binding:create",
    base.MEMBER,
    "Bind a channel to a network or a server.",
    "POST /bindings",
    "PUT /networks/{network_id}/channels",
)
CREATE_FOR_ANY_SERVER = RULES.add(
    "binding:create_for_any_server",
    base.MEMBER,
    "Bind an rpc channel to another project's server, or to one with no "
    "port. Checked for the channel's project, as well as binding:approve.",
    "POST /bindings",
)
UPDATE = RULES.add(
    "binding:update",
    base.MEMBER,
    "Change a binding's mode, or which ports it admits.",
    "PATCH /bindings/{binding_id}",
)
DELETE = RULES.add(
    "binding:delete",
    base.MEMBER,
    "Unbind, or opt out of a rule.",
    "DELETE /bindings/{binding_id}",
    "PUT /networks/{network_id}/channels",
    "POST /opt_outs",
)
APPROVE = RULES.add(
    "binding:approve",
    base.MEMBER,
    "Approve or reject a binding, bind with no approval, and set an "
    "alias. Checked for the channel's project.",
    "POST /bindings/{binding_id}/approve",
    "POST /bindings/{binding_id}/reject",
    "POST /bindings",
)
