"""The ``channelsvc.cloud.channel`` module."""

from typing import TYPE_CHECKING

from ..module_utils.module import run

if TYPE_CHECKING:
    from ..module_utils.task import Result, Task

DOCUMENTATION = """
module: channel
short_description: Offer a service to guests
description:
  - Creates, changes or deletes a project's channel, by its name.
  - An option that is left out keeps its present value. A list or a mapping
    that is given replaces the present one, though a private key is kept while
    there is a certificate.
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
  project:
    description: Its owner, by name or id; by default, the caller's project.
    type: str
  project_domain:
    description: The domain, where several projects have one name.
    type: str
  cascade:
    description: Delete its bindings and rules with it.
    type: bool
    default: false
  unset:
    description: >-
      Options to take back to their defaults, such as C(signing_secret).
    type: list
    elements: str
    default: []
  description:
    description: What the service is.
    type: str
  protocol:
    description: What guests speak. Needed to create it, and cannot be changed.
    type: str
    choices: [http, tcp, udp, tcp_udp, tls, rpc]
  direction:
    description: With C(inbound), callers dial guests. Cannot be changed.
    type: str
    choices: [outbound, inbound]
  callers:
    description: Whose members may dial an inbound channel. Cannot be changed.
    type: str
    choices: [owner, guest_project]
  ports:
    description: What guests dial or, if it is inbound, listen on.
    type: list
    elements: int
  hostnames:
    description: The names that guests must ask for.
    type: list
    elements: str
  backends:
    description: The servers behind it.
    type: list
    elements: dict
    suboptions:
      host:
        description: An IP address or a host name.
        type: str
      port_id:
        description: In place of I(host), a Neutron port.
        type: str
      port:
        description: By default, the one that the guest dialled.
        type: int
      weight:
        description: Its share of new connections.
        type: int
      backup:
        description: Used only while all others are down.
        type: bool
      drain:
        description: It gets no new connection.
        type: bool
  balance:
    description: How a backend is chosen.
    type: str
    choices: [round_robin, source]
  visibility:
    description: >-
      Which projects may use it. Leave it out, or say C(shared), with
      M(channelsvc.cloud.share).
    type: str
    choices: [private, shared, public]
  approval:
    description: With C(manual), its owner approves each binding.
    type: str
    choices: [auto, manual]
  require:
    description: The least identity that a caller needs.
    type: str
    choices: [network, project, port, instance]
  identity:
    description: How callers are named.
    type: str
    choices: [strict, holder]
  source_address:
    description: The source that backends are told.
    type: str
    choices: [guest, stable]
  proxy_protocol:
    description: Send a PROXY v2 header.
    type: bool
  proxy_tlvs:
    description: Put the caller's ids in that header.
    type: bool
  idle_timeout:
    description: Seconds; 0 means never.
    type: int
  limits:
    description: Allowances on each host.
    type: dict
    suboptions:
      connections_per_guest:
        description: Connections and flows of one guest.
        type: int
      connections_per_network:
        description: Those of one network.
        type: int
      rate_per_guest:
        description: Requests, connections or datagrams a second.
        type: int
      bytes_per_second_per_guest:
        description: Bandwidth.
        type: int
  health_check:
    description: How each host probes the backends.
    type: dict
    suboptions:
      type:
        description: Connect, or GET I(path).
        type: str
        choices: [tcp, http]
        required: true
      path:
        description: The path of an HTTP check.
        type: str
      interval:
        description: Seconds between probes.
        type: int
  http:
    description: The settings of an C(http) channel.
    type: dict
    suboptions:
      headers:
        description: Headers to set, each a name and a template.
        type: dict
      secret_headers:
        description: More headers, whose values are never logged.
        type: dict
      allow:
        description: The requests to let through; by default, all.
        type: list
        elements: dict
        suboptions:
          methods:
            description: By default, all.
            type: list
            elements: str
          path_prefix:
            description: Matches whole segments.
            type: str
          exact:
            description: Match that path alone.
            type: bool
      host:
        description: Replaces the Host header.
        type: str
      max_body:
        description: The largest request body, in bytes.
        type: int
      tls:
        description: Speak TLS to the backends.
        type: dict
        suboptions:
          ca_certificate:
            description: The CAs to trust, as PEM text.
            type: str
          server_name:
            description: The name to verify.
            type: str
          client_certificate:
            description: To show to them, as PEM text.
            type: str
          client_key:
            description: Its key, as PEM text.
            type: str
      websocket:
        description: Allow upgrades to WebSocket.
        type: bool
      keep_alive_after_body:
        description: Reuse a backend connection after a body.
        type: bool
      nova_metadata:
        description: The backends are Nova's metadata service.
        type: bool
      certificate:
        description: End the guest's TLS with this PEM text.
        type: str
      private_key:
        description: Its key, as PEM text.
        type: str
      backend_protocol:
        description: What the backends speak.
        type: str
        choices: [http/1.1, h2]
  rpc:
    description: The settings of an C(rpc) channel, as the API takes them.
    type: dict
  signing_secret:
    description: The key of C(X-Channel-Signature).
    type: str
  enabled:
    description: A disabled channel serves nobody.
    type: bool
  delegated:
    description: Its project manages it, within its quota.
    type: bool
  tags:
    description: Labels to filter by.
    type: list
    elements: str
"""

EXAMPLES = """
- name: Offer a package mirror to everybody
  channelsvc.cloud.channel:
    name: mirror
    protocol: http
    ports: [3142]
    backends: [{host: mirror.example.com, port: 80}]
    visibility: public
"""

RETURN = """
channel:
  description: The API's fields, without the values of headers.
  returned: when state is present
  type: dict
"""

#: The options that are fields of the API.
FIELDS = [
    "name",
    "description",
    "protocol",
    "direction",
    "callers",
    "ports",
    "hostnames",
    "backends",
    "balance",
    "visibility",
    "approval",
    "require",
    "identity",
    "source_address",
    "proxy_protocol",
    "proxy_tlvs",
    "idle_timeout",
    "limits",
    "health_check",
    "http",
    "rpc",
    "signing_secret",
    "enabled",
    "delegated",
    "tags",
]


def act(task: "Task") -> "Result":
    params = task.params
    project_id = None
    if params["project"] is not None:
        project_id = task.project_id(params["project"])
    present = task.client.channels.find_own(params["name"], project_id)
    if task.absent:
        return task.ensure("channel", present, {}, cascade=params["cascade"])
    fields = dict.fromkeys(params["unset"]) | task.given(*FIELDS)
    http = fields.get("http") or {}
    if secret := http.pop("secret_headers", None):
        http["headers"] = http.get("headers", {}) | secret
    if not present:
        fields["project_id"] = project_id
    return task.ensure("channel", present, fields, unique_name=True)


if __name__ == "__main__":
    run(DOCUMENTATION, act)
