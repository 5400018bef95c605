---
features:
  - |
    A hint goes only to the hosts of the network that changed. A dead agent
    shows after three of its ``report_interval``, however large the cloud.
  - |
    On MariaDB, MySQL and PostgreSQL, projects change their own bindings and
    channels at the same time. The API's metrics count locks, the waits for
    them, and hints.
  - |
    From 50 hosts up, an idle host sends only heartbeats, and a busy conductor
    tells agents when to call again instead of letting their calls time out.
    The metrics ``channelsvc_postponed_calls_total`` and
    ``channelsvc_agents_behind`` show a fleet that is catching up.
upgrade:
  - |
    Upgrade every API before any agent. An upgraded agent with 50 bindings or
    more has its statuses stored in a compact form, and an older API shows
    those bindings as ``BUILD``.
  - |
    From 25 hosts up, conductors also listen on the topic
    ``channelsvc-heartbeat``.
