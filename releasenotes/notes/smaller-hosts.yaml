---
features:
  - |
    A host takes less memory for each network, and less CPU for new TCP
    connections and for fast streams. A fast stream's buffers now grow, within
    the same ceilings; for that, set ``net.core.rmem_max`` and
    ``net.core.wmem_max`` to 4 MiB.
