---
features:
  - |
    The ``nova-metadata`` preset, and ``http.nova_metadata`` in microversion
    1.2, serve Nova's metadata on port 80. On OVN, ``[agent] serve_metadata``
    replaces Neutron's metadata agent, except for ``external`` ports. Agents
    show it as ``serve_metadata``. On ML2/OVS, metadata is served in routers
    whose own proxy is turned off. The new metrics are
    ``channelsvc_metadata_networks`` and ``channelsvc_holder_addresses``.
