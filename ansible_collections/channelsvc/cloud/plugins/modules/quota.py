"""The ``channelsvc.cloud.quota`` module."""

from typing import TYPE_CHECKING

from ..module_utils.module import run

if TYPE_CHECKING:
    from ..module_utils.task import Result, Task

DOCUMENTATION = """
module: quota
short_description: Set a project's channel quota
description:
  - Sets what a project may have. For admins.
  - An option that is left out keeps its present value.
extends_documentation_fragment: channelsvc.cloud.connection
options:
  project:
    description: The project, by name or id.
    type: str
    required: true
  project_domain:
    description: The domain, where several projects have one name.
    type: str
  state:
    description: With C(absent), the project has the defaults again.
    type: str
    choices: [present, absent]
    default: present
  channels:
    description: The most channels; -1 for no limit.
    type: int
  bindings:
    description: The most bindings; -1 for no limit.
    type: int
  backend_cidrs:
    description: Where the backends of the project's own channels may be.
    type: list
    elements: str
  port_backends:
    description: Its channels may lead to its own Neutron ports.
    type: bool
"""

EXAMPLES = """
- name: Allow a project more bindings
  channelsvc.cloud.quota:
    project: alice
    bindings: 2000
"""

RETURN = """
quota:
  description: The API's fields, with C(usage).
  returned: when state is present
  type: dict
"""

#: The options that are fields of the API.
FIELDS = ["channels", "bindings", "backend_cidrs", "port_backends"]


def act(task: "Task") -> "Result":
    project_id = task.project_id(task.params["project"])
    present = task.client.quotas.get(project_id)
    return task.ensure("quota", present, task.given(*FIELDS), id=project_id)


if __name__ == "__main__":
    run(DOCUMENTATION, act)
