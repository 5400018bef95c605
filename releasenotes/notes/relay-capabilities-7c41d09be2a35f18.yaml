---
upgrade:
  - |
    A relay no longer ignores a setting that it does not know. It closes the
    bindings that use the setting, logs them, and keeps serving the others.
    This also holds when an older relay takes over from a newer one. Upgrade a
    host's relay before using a new channel or binding setting on that host.
  - |
    The relay's loggers are now named below ``channelsvc.relay.supervisor``,
    ``channelsvc.relay.api`` and ``channelsvc.relay.event_loop``. A level set
    for ``channelsvc.relay`` applies as before.
