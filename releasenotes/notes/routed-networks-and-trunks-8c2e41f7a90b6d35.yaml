---
upgrade:
  - |
    Add the rule ``get_trunk`` from the install guide's ``neutron-policy.yaml``
    to Neutron, or trunks' subports get no instance id.
  - |
    The conductors now call Placement, with the account in ``[nova]``. Its
    default policy allows that. If they cannot reach it, Nova alone still
    confirms servers, but a port that names an unknown server gets 503 and not
    403 from channels that require an instance.
  - |
    A link-local binding is now ``DEGRADED``, and no longer ``ACTIVE``, when
    the guests of one of its network's subnets get no route to it.
fixes:
  - |
    ``port`` mode works on routed provider networks, with or without a subnet.
    A binding serves the segment of its address, and its status says so.
  - |
    A Nova cell that hangs or is skipped no longer keeps new servers from being
    confirmed.
  - |
    A trunk's subport has the instance id of its parent port's server.
  - |
    When Neutron's policy hides subnets from the ``service`` role, the log,
    the status of ``port`` mode bindings and the upgrade check say so.
  - |
    An unbind removes a virtio-serial port from the domain's definition too. So
    the port no longer comes back when a server that was migrated starts again,
    or when one that was suspended resumes.
