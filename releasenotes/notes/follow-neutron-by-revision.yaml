---
features:
  - |
    When the networks that have a binding hold more than 3,000 ports, a poll
    reads only those whose ports' revisions have changed, and audits the rest
    in turn at ``[inventory] audit_rate``. With ``filter_validation = false``
    in ``neutron.conf``, it asks Neutron only for the ports that changed.
  - |
    Conductors of the leader's release divide the networks between them.
upgrade:
  - |
    If Neutron already has ``filter_validation = false``, polls of a large
    cloud now depend on its servers' clocks, and a deleted port can stay in the
    inventory until its network is audited. Set ``[inventory]
    changed_since_margin = 0`` to avoid both.
