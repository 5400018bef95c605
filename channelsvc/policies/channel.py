"""Who may do what with channels. The project is the channel's."""

from channelsvc.policies import base

RULES = base.Defaults()
_READS = "GET /channels", "GET /channels/{channel_id}"

USE = RULES.add(
    "channel:use",
    base.READER,
    "List and show the channels that one's project may use.",
    *_READS,
)
LIST_ALL_PROJECTS = RULES.add(
    "channel:list_all_projects",
    base.ADMIN,
    "List and show the channels of every project.",
    *_READS,
)
SHOW_BACKENDS = RULES.add(
    "channel:show_backends",
    base.READER,
    "See a channel's backends and their health, its HTTP and RPC "
    "settings, and whom it is shared with.",
    *_READS,
    "GET /bindings/{binding_id}",
)
SHOW_HEADERS = RULES.add(
    "channel:show_headers",
    base.MEMBER,
    "See the values of a channel's HTTP headers, which may be credentials. "
    "Checked as well as channel:show_backends.",
    *_READS,
)
LIST_CONNECTIONS = RULES.add(
    "channel:list_connections",
    base.READER,
    "List a channel's open connections, with the ids and addresses of every "
    "project's guests. Checked as well as channel:show_backends.",
    "GET /channels/{channel_id}/connections",
)
CREATE = RULES.add(
    "channel:create",
    base.MEMBER,
    "Create a channel. Without channel:unrestricted, the project also "
    "needs backend_cidrs in its quota.",
    "POST /channels",
)
UPDATE = RULES.add(
    "channel:update",
    base.MEMBER,
    "Change a channel or its tags.",
    "PATCH /channels/{channel_id}",
    "PUT /channels/{channel_id}/tags",
)
DELETE = RULES.add(
    "channel:delete",
    base.MEMBER,
    "Delete a channel.",
    "DELETE /channels/{channel_id}",
)
SHARE = RULES.add(
    "channel:share",
    base.MEMBER,
    "Share a channel with a project, or stop sharing it.",
    "PUT /channels/{channel_id}/projects/{project_id}",
    "DELETE /channels/{channel_id}/projects/{project_id}",
)
PUBLISH = RULES.add(
    "channel:publish",
    base.ADMIN,
    "Make a channel public.",
    "POST /channels",
    "PATCH /channels/{channel_id}",
)
UNRESTRICTED = RULES.add(
    "channel:unrestricted",
    base.ADMIN,
    "Create, change, share and delete channels that are not delegated. "
    "Their backends may be anywhere, and their protocol may be rpc.",
    "POST /channels",
    "PATCH /channels/{channel_id}",
    "DELETE /channels/{channel_id}",
)
DIAL = RULES.add(
    "channel:dial",
    f"rule:project_member or ({base.ADMIN} and project_id:%(project_id)s)",
    "Dial guests through an inbound channel, and list them. The project is "
    "the channel's, or the guest's if its callers are guest_project. Another "
    "project's admin may not, since no network's owner agreed to that.",
    "GET /channels/{channel_id}/targets",
)
