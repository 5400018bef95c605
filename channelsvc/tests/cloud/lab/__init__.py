"""A throwaway OpenStack in sealed namespaces, behind ``tools/cloud``.

Keystone, Neutron, Nova, Placement, RabbitMQ and MariaDB run unpatched on two
hosts, each a set of namespaces with an Open vSwitch of its own. Only the
hypervisor (Nova's fake driver) and the image service are not real.

Each package builds on the ones before it: ``machines``, ``openstack``,
``workloads``, ``channels``. ``cloud`` boots them in order, and ``releases``
says which versions and settings each cloud has.
"""
