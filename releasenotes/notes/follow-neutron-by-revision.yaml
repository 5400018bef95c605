---
features:
  - |
    When the networks that have a binding hold more than 2,000 ports, a poll
    reads only those whose ports' revisions have changed, and audits the rest
    in turn at ``[inventory] audit_rate``. It does not even list the others if
    ``neutron.conf`` has ``filter_validation = false``, or if the new option
    ``[inventory] rely_on_notifications`` is set.
  - |
    Conductors of the leader's release divide the networks between them. The
    metric ``channelsvc_inventory_conductors`` says how each polls. A diagnosis
    and the alert ``ChannelInventoryFailing`` say when they cannot.
upgrade:
  - |
    If Neutron already has ``filter_validation = false``, polls of a large
    cloud now assume that its commits take under a minute, and that its
    ``Date`` headers show its clocks. Set ``[inventory] changed_since_margin =
    0`` to avoid both.
