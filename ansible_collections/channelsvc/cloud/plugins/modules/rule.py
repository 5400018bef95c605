"""The ``channelsvc.cloud.rule`` module."""

from typing import TYPE_CHECKING

from ..module_utils.module import run

if TYPE_CHECKING:
    from ..module_utils.task import Result, Task

DOCUMENTATION = """
module: rule
short_description: Bind a channel to every network that matches
description:
  - Creates, changes or deletes an auto-bind rule, by its name. For admins.
  - An option that is left out keeps its present value.
extends_documentation_fragment: channelsvc.cloud.connection
options:
  name:
    description: Its name.
    type: str
    required: true
  state:
    description: Whether it exists.
    type: str
    choices: [present, absent]
    default: present
  channel:
    description: The channel, by name or id. Cannot be changed.
    type: str
  description:
    description: What the rule is for.
    type: str
  all_networks:
    description: Match every network that is not external.
    type: bool
  projects:
    description: Match these projects' networks, by name or id.
    type: list
    elements: str
  project_domain:
    description: The domain, where several projects have one name.
    type: str
  network_tags:
    description: Match networks that have all of these tags.
    type: list
    elements: str
  networks:
    description: Match these networks too, by name or id.
    type: list
    elements: str
  mandatory:
    description: Networks cannot opt out.
    type: bool
  mode:
    description: With C(auto), use port mode where link-local cannot work.
    type: str
    choices: [link_local, auto]
  enabled:
    description: A disabled rule matches nothing.
    type: bool
  servers:
    description: >-
      Bind an C(rpc) channel to each server of I(projects). Cannot be changed.
    type: bool
  link:
    description: How those servers are reached.
    type: str
  alias_key:
    description: The key in a server's metadata that holds its alias.
    type: str
"""

EXAMPLES = """
- name: Open the mirror on every production network
  channelsvc.cloud.rule:
    name: production
    channel: mirror
    network_tags: [prod]
"""

RETURN = """
rule:
  description: The API's fields.
  returned: when state is present
  type: dict
"""

#: The options that are fields of the API.
FIELDS = [
    "name",
    "description",
    "all_networks",
    "network_tags",
    "mandatory",
    "mode",
    "enabled",
    "servers",
    "link",
    "alias_key",
]


def act(task: "Task") -> "Result":
    params, client = task.params, task.client
    present = task.find_or_none(client.rules, params["name"])
    if task.absent:
        return task.ensure("rule", present, {})
    fields = task.given(*FIELDS)
    fields["channel_id"] = task.channel_to_manage(params["channel"]).id
    if params["projects"] is not None:
        fields["project_ids"] = [*map(task.project_id, params["projects"])]
    if params["networks"] is not None:
        fields["network_ids"] = [
            task.id_in(client.networks, each) for each in params["networks"]
        ]
    return task.ensure("rule", present, fields)


if __name__ == "__main__":
    run(DOCUMENTATION, act, required_if=[("state", "present", ["channel"])])
