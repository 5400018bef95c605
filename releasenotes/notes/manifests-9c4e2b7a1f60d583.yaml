---
features:
  - |
    ``openstack channel export`` prints channels, shares, rules, quotas,
    bindings and opt-outs as one YAML file, without secrets, and
    ``openstack channel apply`` makes the service agree with one. It has
    ``--dry-run`` and ``--prune``.
  - |
    Microversion 1.2 adds ``POST /v1/batches``, which makes or only checks
    several changes in one transaction. It also adds ``GET /v1/caller``,
    ``GET /v1/removals/{binding_id}``, ``POST /v1/opt_outs``, and
    ``unique_name`` for creating a channel.
  - |
    ``channel create`` has ``--or-show``, ``unbind`` and ``binding delete``
    have ``--wait``, and ``optout create`` is new. ``network list`` shows
    channels' names; formats other than the table keep the ids too.
  - |
    From microversion 1.2, a binding in port mode has the address that Neutron
    gave it in ``ip_address``.
fixes:
  - |
    A channel's name means the caller's own project's channel first, so a
    tenant's namesake no longer breaks an admin's commands.
  - |
    With microversion 1.2, a binding lists its channel's new backends as soon
    as ``--wait`` returns, and ``--wait`` no longer accepts ``IDLE`` while no
    agent is reporting.
