---
prelude: >
  The first release. Guests on isolated networks reach the operator's services
  at 169.254.169.254, and the backends learn who called.
features:
  - |
    HTTP, TCP and UDP channels over IPv4 and IPv6, on Neutron with OVN or Open
    vSwitch, or on one host with a static inventory.
  - |
    Sharing, approval, auto-bind rules, delegation and quotas for each project.
  - |
    Limits for each guest and network, health checks, metrics, access records,
    and a relay that upgrades in place.
  - |
    ``rpc`` channels carry oslo.messaging to agents in guests over
    virtio-serial, a unix socket, a pipe or the tenant network.
  - |
    A Python client, an ``openstack channel`` plugin with presets and
    ``diagnose``, and Horizon panels.
  - |
    ``tools/bench`` measures the service beside HAProxy, nginx and Neutron's
    metadata path.
