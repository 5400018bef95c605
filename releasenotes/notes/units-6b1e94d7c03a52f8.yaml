---
upgrade:
  - |
    Install the units again, as the upgrade guide says. They now need systemd
    252 or later, and come with ``/etc/logrotate.d/channelsvc``.
  - |
    The guide's ``agent.conf`` used to have ``[agent] gateway = true``. Remove
    it from hosts that should not be gateways, and restart their agents.
  - |
    ``channelsvc-standalone`` refuses to start with an empty or missing
    database if its ``fernet-keys`` directory has keys. It used to make a new
    database, which closed every binding. Restore the database, or move that
    directory away to start with no channels.
security:
  - |
    Every local user could read a SQLite database. ``channelsvc-standalone``
    and ``channelsvc-manage db sync`` now create it with mode 0600, and give
    that mode to an existing one that is open to all.
fixes:
  - |
    ``channelsvc-standalone.service`` starts, since installing the units now
    makes ``standalone.conf``. Installing them no longer cuts a standalone off
    from its HTTP and ``rpc`` channels.
  - |
    ``channelsvc-relay``, run by hand, refuses to take over from a relay that
    systemd runs, and names the ``systemctl reload`` to use. It used to exit
    with 0 and leave the unit failing.
