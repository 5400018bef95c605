---
features:
  - |
    The ``nova-metadata`` preset, and ``http.nova_metadata`` in microversion
    1.2, serve Nova's metadata on port 80. On OVN, ``[agent] serve_metadata``
    lets Neutron's metadata agent be removed. On ML2/OVS, it is served in
    routers whose own proxy is turned off.
