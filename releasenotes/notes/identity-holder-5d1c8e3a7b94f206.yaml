---
features:
  - |
    ``identity: holder`` (``--identity holder``, microversion 1.2) names the
    port that holds a caller's address, even beside a port with port security
    off. Such a neighbour can then pose as the guest, so ``strict`` stays the
    default.
