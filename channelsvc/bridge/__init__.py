"""The bridge, which carries guest RPC between guests and the broker.

Guests are served on one event loop. Each bus adds two threads, one for each
of its connections, and the agent's control socket has a thread.
"""
