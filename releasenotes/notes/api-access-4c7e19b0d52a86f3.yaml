---
features:
  - |
    ``rpc.guest_context_keys``, in microversion 1.1, lists the context keys that
    a guest may send. When it is null, ``context_keys`` serves both ways, as
    before. Upgrade the agents and bridges before you set it.
  - |
    The policy ``binding:create_for_any_server`` says who may bind an ``rpc``
    channel to another project's server. By default, members of the channel's
    project still may.
upgrade:
  - |
    A ``reader`` now sees ``***`` for each value in ``http.headers``. The policy
    ``channel:show_headers`` says who sees the values.
  - |
    When a member binds another project's server, the binding now uses the quota
    of the channel's project, so raise that quota if need be. Existing bindings,
    and those that admins make, count as before. A controller of release 0.1.0
    cannot read such a binding, and keeps it closed until it is upgraded.
  - |
    ``--signing-secret-file`` now leaves out the white space around the secret,
    with a warning. If a backend's key does have some, use ``--signing-secret``.
security:
  - |
    Slow or silent connections no longer stop the API, or use up the threads
    and descriptors of a process that serves metrics.
  - |
    A request that policy refuses no longer takes the lock that changes share.
  - |
    ``is_admin_project:True`` in a policy override matched every Keystone token.
    It now follows the token.
fixes:
  - |
    ``is_admin:True`` in a policy override now matches admins.
  - |
    A malformed URL, a folded header or a body that is cut short gets 400.
  - |
    ``--backend host:27010,bakup`` is refused as a misspelling, and other bare
    words after a backend get a warning.
  - |
    ``channelsvc-manage project purge`` asks for an id when it is given a
    project's name, where it said that the project had nothing.
  - |
    ``openstack channel agent delete`` warns, and Horizon's confirmation says,
    that forgetting a gateway cuts the connections of its ports.
