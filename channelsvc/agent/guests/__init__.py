"""Guest RPC on a host: who is served, and the links that reach them."""
