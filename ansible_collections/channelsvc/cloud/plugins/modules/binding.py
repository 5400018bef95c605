"""The ``channelsvc.cloud.binding`` module."""

from typing import TYPE_CHECKING, Any

from ..module_utils.module import run

if TYPE_CHECKING:
    from ..module_utils.task import Result, Task

DOCUMENTATION = """
module: binding
short_description: Open a channel on a network
description:
  - Binds a channel to a network or to a server, or unbinds it.
  - An option that is left out keeps its present value.
  - A binding that a rule has made counts as present, and to delete it opts
    the network out of that rule.
  - One that awaits approval succeeds, and one that was rejected fails.
extends_documentation_fragment: channelsvc.cloud.connection
options:
  channel:
    description: The channel, by name or id.
    type: str
    required: true
  network:
    description: The network, by name or id.
    type: str
  server:
    description: For an C(rpc) channel, the one server, by name or id.
    type: str
  state:
    description: Whether the channel is bound there.
    type: str
    choices: [present, absent]
    default: present
  mode:
    description: >-
      Serve on the link-local address, or on a Neutron port of its own.
    type: str
    choices: [link_local, port]
  subnet:
    description: With a switch to port mode, the subnet, by name or id.
    type: str
  ip_address:
    description: With a switch to port mode, the address.
    type: str
  ports:
    description: Admit only these Neutron ports, by name or id; all when empty.
    type: list
    elements: str
  alias:
    description: The server's alias in the channel's topic. Cannot be changed.
    type: str
  link:
    description: How a server with no network is reached. Cannot be changed.
    type: str
"""

EXAMPLES = """
- name: Open the mirror on a network
  channelsvc.cloud.binding:
    channel: mirror
    network: blue
"""

RETURN = """
binding:
  description: The API's fields, such as C(endpoints) and C(status).
  returned: when state is present
  type: dict
"""


def act(task: "Task") -> "Result":
    params, client = task.params, task.client
    place: dict[str, Any] = {
        "channel_id": task.id_in(client.channels, params["channel"]),
        "network_id": None,
        "server_id": None,
    }
    if params["network"] is not None:
        place["network_id"] = task.id_in(client.networks, params["network"])
    if params["server"] is not None:
        place["server_id"] = task.cloud.server(params["server"])
    here = (
        each
        for each in client.bindings.list(**place)
        if all(getattr(each, name) == place[name] for name in place)
    )
    present = next(here, None)
    waits = params["wait"] and not task.check_mode
    if task.absent:
        result = task.ensure("binding", present, {})
        if present and waits:
            client.bindings.wait_gone(present.id, params["timeout"])
        return result

    fields = task.given("mode", "ip_address", "alias", "link")
    network_id = place["network_id"]
    if params["subnet"] is not None:
        fields["subnet_id"] = task.cloud.subnet(params["subnet"], network_id)
    if params["ports"] is not None:
        fields["port_ids"] = [
            task.cloud.port(each, network_id) for each in params["ports"]
        ]
    if present:
        # The API refuses some of these in a change, even if they are the same.
        fields = {k: v for k, v in fields.items() if v != getattr(present, k)}
    else:
        fields |= place
    result = task.ensure("binding", present, fields)
    if waits:
        # One that awaits approval is no failure here.
        for each in client.bindings.wait_all(params["timeout"], **place):
            if each.id == result["binding"]["id"]:
                result["binding"] = each.to_dict()
    task.refuse_rejected(result.get("binding"))
    return result


if __name__ == "__main__":
    run(DOCUMENTATION, act, required_one_of=[("network", "server")])
