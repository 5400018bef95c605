---
features:
  - |
    A hint goes only to the hosts of the network that changed. A dead agent
    shows after three of its ``report_interval``, however large the cloud.
  - |
    On MariaDB and MySQL, projects change their own bindings and channels at
    the same time.
upgrade:
  - |
    Upgrade every API before any agent. An upgraded agent with 50 bindings or
    more has its statuses stored in a compact form, and an older API shows
    those bindings as ``BUILD``.
  - |
    From 50 hosts up, conductors also listen on the topic
    ``channelsvc-heartbeat``.
