---
features:
  - |
    ``proxy_tlvs: false`` (``--no-proxy-tlvs``, microversion 1.1) leaves the
    caller's ids out of the PROXY v2 header, which nginx 1.22's TLS and stream
    listeners need. An older agent or relay closes a channel that uses it.
upgrade:
  - |
    The relay's ceilings are shared out by project, not by network. A network
    of several projects, or of none, is charged to its owner. Listeners
    may take at most half of ``[relay] max_descriptors``.
fixes:
  - |
    TCP connections that the guest closes first, and health checks, no longer
    use up the host's ports towards a backend. Ports that cannot be freed are
    charged to the guest, which is refused with ``port_ceiling``.
  - |
    The relay admits no more HTTP connections than HAProxy can hold. A guest
    over its share gets 503, counted as ``http_ceiling``.
  - |
    One project's listeners cannot take a relay worker's descriptors.
  - |
    A UDP flood from many addresses is dropped before it fills the queue that
    neighbours share. A new flow evicts the guest's idlest, not its oldest.
  - |
    A change to a neighbour's address pairs no longer resets a connection that
    still meets ``require``, unless its backend was told an id that is now in
    doubt. An identity that becomes better known resets nothing.
