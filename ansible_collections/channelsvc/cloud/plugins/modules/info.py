"""The ``channelsvc.cloud.info`` module."""

from typing import TYPE_CHECKING

from ..module_utils import results
from ..module_utils.module import run

if TYPE_CHECKING:
    from ..module_utils.task import Result, Task

DOCUMENTATION = """
module: info
short_description: List channels, bindings and other objects
description:
  - Returns the objects of one kind that the caller may see.
extends_documentation_fragment: channelsvc.cloud.connection
options:
  kind:
    description: What to list.
    type: str
    default: channels
    choices: [channels, bindings, rules, quotas, networks, opt_outs, agents,
              presets, usage]
  filters:
    description: >-
      The API's filters for that list, such as C(name) or C(project_id).
    type: dict
    default: {}
"""

EXAMPLES = """
- name: Find the bindings that await approval
  channelsvc.cloud.info:
    kind: bindings
    filters: {decision: pending}
  register: waiting
"""

RETURN = """
resources:
  description: Each one's fields, without the values of headers.
  returned: always
  type: list
"""


def act(task: "Task") -> "Result":
    collection = getattr(task.client, task.params["kind"])
    found = collection.list(**task.params["filters"])
    resources = [results.shown(each.to_dict()) for each in found]
    return {"changed": False, "resources": resources}


if __name__ == "__main__":
    run(DOCUMENTATION, act)
