---
features:
  - |
    A relay, relay worker, HAProxy process or bridge that hangs is killed and
    started again. See ``[agent] hang_timeout`` and ``[relay] worker_timeout``.
    ``channelsvc_hung_processes_killed_total`` counts the agent's kills. The
    units of the agent, API, conductor, proxy and standalone have
    ``WatchdogSec``.
  - |
    A thread of the API or a conductor that makes no progress for 20 s is logged
    with its stack, and after 120 s systemd replaces the process. The API also
    shows it in ``/healthcheck`` and ``channelsvc_api_stuck_threads``.
security:
  - |
    Narrowing ``backend_cidrs`` ends held connections even if the agent
    restarts meanwhile, or its saved plan is damaged.
  - |
    An ``http`` channel whose new settings a host cannot write to its disk is
    closed there, where it used to keep its old allow-list. A saved plan no
    longer reopens what the running relay or bridge has closed.
fixes:
  - |
    On a full or read-only disk, unedited channels keep their status and follow
    their namespaces. On a full one, crashed processes start again.
  - |
    A backend's name loses its address on NXDOMAIN, and one channel's
    unanswered names no longer delay another's.
