---
features:
  - |
    A backend can be drained, with ``backends[].drain`` or ``openstack channel
    set --drain-backend`` (microversion 1.2). It gets no new connection and
    keeps its open ones. ``openstack channel backend list --wait`` returns
    when it is empty, and ``channelsvc_draining_connections`` counts what is
    left on each host.
  - |
    ``openstack channel connection list`` and ``GET
    /v1/channels/{id}/connections`` show a channel's owner its open
    connections, by guest and backend. The policy is
    ``channel:list_connections``.
  - |
    ``[relay] open_log`` takes a record when each connection opens. The records
    in ``access_log`` are unchanged.
  - |
    ``openstack channel binding list --host`` lists what a host serves, and
    ``openstack channel agent set HOST --drain`` moves a gateway's ports to
    others. Its policy is ``agent:update``.
upgrade:
  - |
    Upgrade every API and conductor before draining a backend, since an older
    one closes that channel. A host with an older agent or relay stops using a
    drained backend, but cannot list or count its connections.
