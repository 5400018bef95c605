"""Who may do what with channels. The project is the channel's."""

from channelsvc.policies import base

USE = "channel:use"
LIST_ALL_PROJECTS = "channel:list_all_projects"
SHOW_BACKENDS = "channel:show_backends"
CREATE = "channel:create"
UPDATE = "channel:update"
DELETE = "channel:delete"
SHARE = "channel:share"
PUBLISH = "channel:publish"
UNRESTRICTED = "channel:unrestricted"

RULES = [
    base.default(
        USE,
        base.READER,
        "List and show the channels that one's project may use.",
        "GET /channels",
        "GET /channels/{channel_id}",
    ),
    base.default(
        LIST_ALL_PROJECTS,
        base.ADMIN,
        "List and show the channels of every project.",
        "GET /channels",
        "GET /channels/{channel_id}",
    ),
    base.default(
        SHOW_BACKENDS,
        base.READER,
        "See a channel's backends and their health, its HTTP and RPC "
        "settings, and whom it is shared with.",
        "GET /channels",
        "GET /channels/{channel_id}",
        "GET /bindings/{binding_id}",
    ),
    base.default(
        CREATE,
        base.MEMBER,
        "Create a channel. Without channel:unrestricted, the project also "
        "needs backend_cidrs in its quota.",
        "POST /channels",
    ),
    base.default(
        UPDATE,
        base.MEMBER,
        "Change a channel or its tags.",
        "PATCH /channels/{channel_id}",
        "PUT /channels/{channel_id}/tags",
    ),
    base.default(
        DELETE,
        base.MEMBER,
        "Delete a channel.",
        "DELETE /channels/{channel_id}",
    ),
    base.default(
        SHARE,
        base.MEMBER,
        "Share a channel with a project, or stop sharing it.",
        "PUT /channels/{channel_id}/projects/{project_id}",
        "DELETE /channels/{channel_id}/projects/{project_id}",
    ),
    base.default(
        PUBLISH,
        base.ADMIN,
        "Make a channel public.",
        "POST /channels",
        "PATCH /channels/{channel_id}",
    ),
    base.default(
        UNRESTRICTED,
        base.ADMIN,
        "Create, change, share and delete channels that are not delegated. "
        "Their backends may be anywhere, and their protocol may be rpc.",
        "POST /channels",
        "PATCH /channels/{channel_id}",
        "DELETE /channels/{channel_id}",
    ),
]
