---
features:
  - |
    Trove, Octavia, Ironic and Neutron's DHCP agent can run with no management
    network, and the manual has a guide to each. The new presets are ``trove``,
    ``octavia-amphora``, ``ironic-agent``, ``ironic-images`` and
    ``neutron-agent``. Inbound ones need microversion 1.1.
  - |
    From microversion 1.1, a rule with ``servers`` binds an ``rpc`` channel to
    each server of some projects, and ``alias_key`` takes each alias from the
    server's Nova metadata.
  - |
    Several servers on one network can each have a binding of one ``rpc``
    channel, with an alias of their own.
  - |
    ``channelguest`` has a udev rule that opens its virtio-serial ports to the
    group ``channel``, and a diskimage-builder element that installs both.
upgrade:
  - |
    Bind a second server of a channel on one network only when every controller
    and that network's hosts are upgraded. Release 0.1.0 takes it for a port
    conflict.
fixes:
  - |
    The ``swift`` preset now sets ``require: network``, so it no longer answers
    403 to a service's guest on a tenant's network. For a channel that exists,
    run ``openstack channel set swift --require network``. If the backend relies
    on the identity headers, add ``--require project`` when you use the preset.
