---
features:
  - |
    Connections and bytes are kept by project, channel and day, for
    ``[metering] retention_days``. ``GET /v1/usage``, ``openstack channel usage
    list`` and Horizon show them, and ``channel.usage.update`` notifications
    carry them to a rating service. ``channelsvc-agent --send-usage`` reports
    the last of a host that is being retired.
  - |
    ``channelsvc-manage project list --deleted`` shows what projects that
    Keystone has deleted left behind, and ``project purge --deleted`` removes
    it. They need a system reader's account in ``[keystone]``.
upgrade:
  - |
    A host's usage is counted from when its relay and bridge are upgraded.
    Install the relay's new unit too: without ``KillMode=mixed``, stopping it
    loses up to 2 seconds of usage.
  - |
    Where notifications are on, conductors now send one every
    ``[metering] notification_interval`` for each project and channel that has
    had traffic.
