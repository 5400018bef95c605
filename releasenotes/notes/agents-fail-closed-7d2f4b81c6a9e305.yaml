---
upgrade:
  - |
    An agent now closes the bindings of a network whose plan it cannot read,
    where it used to keep serving the old plan. It does the same for a binding
    that its host's relay or bridge is too old to enforce. The binding's status
    and ``openstack channel diagnose`` name the program to upgrade.
  - |
    The loggers under ``channelsvc.agent``, ``channelsvc.bridge`` and
    ``channelsvc.rpc`` follow their modules' new names. Update any
    ``default_log_levels`` entry or log filter that names one of those modules.
