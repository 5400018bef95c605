---
features:
  - |
    ``/healthcheck`` has the new fields ``broker`` and ``conductor``, and its
    ``status`` is ``DEGRADED`` while the broker is down or refuses the queue
    options. It still answers 200 then. ``channelsvc-status upgrade check``,
    two metrics and two alerts tell the same.
upgrade:
  - |
    RabbitMQ 4.3 refuses the transient queues that are the default. Before you
    upgrade the broker, follow "Moving to quorum queues" in the installation
    guide.
  - |
    The bridge no longer creates the exchange of an ``rpc`` channel, and its
    bindings wait until the service that owns the exchange has declared it. A
    service that runs no RPC server on its exchange does so only with its first
    cast, which is lost, so declare such an exchange beforehand.
  - |
    Notifications, the service's own and guests', no longer create their
    queue, such as ``notifications.info``. They wait until a listener or another
    service has.
  - |
    ``channelsvc-conductor`` reports to systemd that it has started only once
    it listens on the broker.
fixes:
  - |
    The conductor no longer declares Neutron's exchange and notification queue.
    With other queue options than Neutron's, that stopped either its own
    listener or Neutron's RPC servers from starting.
  - |
    ``use_queue_manager``, ``memcached_servers``, ``use_journal`` and
    ``rpc_ping_enabled`` now work.
  - |
    A conductor whose RPC server fails to start tries again, and does not lead
    meanwhile. An agent whose metrics port is taken tries again too.
