---
features:
  - |
    Channels with different ``hostnames`` share a port on a network: ``http``
    by ``Host``, and the new protocol ``tls`` by SNI, passed through. Both need
    microversion 1.2.
  - |
    ``http.certificate`` and ``http.private_key`` end the guest's TLS, and
    ``http.backend_protocol: h2`` carries HTTP/2, so HTTPS and gRPC backends get
    the identity headers.
upgrade:
  - |
    Migration 0004 adds the table ``name_claims``. A host whose agent or relay
    is older closes the channels that have ``hostnames``.
