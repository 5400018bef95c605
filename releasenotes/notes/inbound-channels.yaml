---
features:
  - |
    Inbound channels carry TCP connections into guests, with nothing installed
    there. An admin creates one with ``--inbound``, and ``--callers`` says who
    may dial. ``openstack channel target list`` lists its guests, also for
    Prometheus and Ansible, and ``bind`` offers the security group rule. The
    presets ``ssh`` and ``node-exporter`` are inbound. They need microversion
    1.1, and the policy ``channel:dial`` is new.
  - |
    A backend may be a Neutron port of the channel's project, given with
    ``--backend-server``. An admin allows that with ``openstack channel quota
    set --port-backends``.
  - |
    ``channelsvc-proxy`` is the HTTP proxy through which callers dial guests,
    with a token or an application credential. It also serves Prometheus's
    service discovery. ``openstack channel connect`` and ``Client.connect`` use
    it.
  - |
    Horizon creates inbound channels and port backends, says who may call before
    a tenant binds, offers the security group rule, and lists the targets.
upgrade:
  - |
    ``channelsvc-manage db sync`` adds three tables, a column and an index, and
    loosens a unique constraint on bindings. Release 0.1.0 keeps running on that
    schema.
  - |
    A host serves inbound channels and port backends once ``[agent]
    tunnel_host`` is set, and the controllers and other hosts can reach its TCP
    port 9795.
  - |
    For inbound channels, enable ``channelsvc-proxy`` on the controllers and set
    ``[proxy] host``. A standalone runs it by itself, on 127.0.0.1 port 9796.
  - |
    Upgrade the controllers and hosts before you create an inbound channel or a
    port backend. An agent of release 0.1.0 closes such a channel, and serves
    the others, but its conductor sends no plan to a host that needs one.
  - |
    ``openstack channel list`` has a new column, ``Direction``.
