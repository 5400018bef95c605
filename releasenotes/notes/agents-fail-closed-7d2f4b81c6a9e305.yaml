---
upgrade:
  - |
    An agent now closes the bindings of a network whose plan it cannot read,
    where it used to keep serving the old plan. It does the same for a binding
    that its host's relay or bridge is too old to enforce. The binding's status
    and ``openstack channel diagnose`` name the program to upgrade.
  - |
    A relay no longer ignores a setting that it does not know. It closes the
    bindings that use the setting, logs them, and keeps serving the others.
    This also holds when an older relay takes over from a newer one. Upgrade a
    host's relay before using a new channel or binding setting on that host.
  - |
    The loggers below ``channelsvc.agent``, ``api``, ``bridge``, ``conductor``,
    ``db``, ``relay`` and ``rpc`` follow their modules' new names. Update any
    ``default_log_levels`` entry or log filter that names one. A level set for
    a whole package, such as ``channelsvc.relay``, applies as before.
