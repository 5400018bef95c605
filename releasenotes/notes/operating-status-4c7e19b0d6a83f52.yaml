---
features:
  - |
    In microversion 1.1, a binding has an ``operating_status`` of ``ONLINE``,
    ``DEGRADED``, ``OFFLINE`` or ``UNKNOWN``, with the reason in
    ``operating_status_detail``. It shows whether backends answer, by health
    checks and real connections, and whether guests are being refused for their
    identity. For an ``rpc`` binding it shows whether a guest has connected.
    Tenants see it in the API, the CLI, the dashboard and ``diagnose``. Agents
    export ``channelsvc_operating_bindings`` and
    ``channelsvc_refusing_bindings``, and there are two new alerts.
upgrade:
  - |
    ``openstack channel binding list`` has a new last column, ``Operating
    Status``. Until a host's agent and relay are both upgraded, its part of that
    status follows backend health alone.
