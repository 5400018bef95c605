"""RPC messages: their format, what may pass, and the calls in progress."""
