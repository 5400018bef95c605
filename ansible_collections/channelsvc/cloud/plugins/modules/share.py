"""The ``channelsvc.cloud.share`` module."""

from typing import TYPE_CHECKING

from ..module_utils.module import run

if TYPE_CHECKING:
    from ..module_utils.task import Result, Task

DOCUMENTATION = """
module: share
short_description: Let a project use a channel
description:
  - Shares a channel with one project, or stops. Sharing makes a private
    channel shared.
extends_documentation_fragment: channelsvc.cloud.connection
options:
  channel:
    description: The channel, by name or id.
    type: str
    required: true
  project:
    description: The project, by name or id.
    type: str
    required: true
  project_domain:
    description: The domain, where several projects have one name.
    type: str
  state:
    description: >-
      Whether the project may use it. C(absent) ends the project's
      connections.
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = """
- name: Let a customer use the mirror
  channelsvc.cloud.share:
    channel: mirror
    project: alice
"""

RETURN = """
shared_with:
  description: The ids of all the projects that it is shared with.
  returned: when the channel exists
  type: list
"""


def act(task: "Task") -> "Result":
    channel = task.channel_to_manage(task.params["channel"])
    project_id = task.project_id(task.params["project"])
    before = sorted(channel.shared_with or ())
    after = sorted(
        {*before} - {project_id} if task.absent else {*before, project_id}
    )
    # Only its owner sees the shares, and the service refuses all others.
    if after != before or channel.shared_with is None:
        method = "DELETE" if task.absent else "PUT"
        task.send(method, "channels", channel.id, "projects", project_id)
    return {
        "changed": after != before,
        "shared_with": after,
        "diff": {
            "before": {"shared_with": before},
            "after": {"shared_with": after},
        },
    }


if __name__ == "__main__":
    run(DOCUMENTATION, act)
