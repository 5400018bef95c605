"""``tools/bench``: the service beside its peers.

Each benchmark is a module with ``measure(effort)``, which yields figures. It
is called inside sealed network, mount and PID namespaces of its own.
"""
