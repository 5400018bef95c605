---
fixes:
  - |
    One stored channel, binding, rule, quota, network or report that the
    running release could not read made whole lists and whole hosts' plans
    fail. Now only that object is affected. Hosts stop serving it, and a
    channel, binding or rule shows the reason in the field ``unreadable``. It
    can be deleted, and editing it gets 409 ``channel.unreadable``.
other:
  - |
    The loggers under ``channelsvc.api``, ``channelsvc.db`` and
    ``channelsvc.conductor`` have new module names. Check any that you name in
    ``default_log_levels``.
