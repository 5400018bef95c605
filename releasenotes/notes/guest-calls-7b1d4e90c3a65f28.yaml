---
features:
  - |
    A guest can call servers on the bus. ``rpc.guest_calls``, in microversion
    1.1, lists the topics and methods, and is empty by default.
    ``rpc.pinned_arguments`` has the bridge overwrite an argument, such as
    ``host``, with the guest's identity. The options are ``--rpc-guest-call``
    and ``--rpc-pin``. ``[bridge] calls_per_guest``, ``max_call_seconds`` and
    ``max_answer_bytes`` bound the calls.
upgrade:
  - |
    Upgrade a host's agent and bridge before giving its channels
    ``rpc.guest_calls`` or ``rpc.pinned_arguments``: those of 0.1.0 close such a
    channel. A guest needs the new ``channelguest`` only if it calls.
