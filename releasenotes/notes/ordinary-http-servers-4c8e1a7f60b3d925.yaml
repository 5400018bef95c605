---
fixes:
  - |
    When a guest gives up a request on an ``http`` channel, the backend's
    connection closes within seconds, and not at the idle time-out. A guest that
    only half-closes still gets its answer. This needs both the new agent and
    the new relay, and a kernel with ``CONFIG_INET_DIAG_DESTROY``.
  - |
    A ``Location`` that names a backend, by any of its names or addresses, now
    points at the channel.
  - |
    An ``http`` channel's health check sends each backend its own name as
    ``Host``, and not the first backend's. A ``tcp`` channel's HTTP check sends
    the name too, and not the address.
  - |
    Requests and answers may have about 1,000 headers. A Swift object with 90
    metadata items gave 502.
  - |
    ``http.tls`` takes indented PEM text, comments in any language, a CA bundle
    of up to 512 KiB, and an intermediate CA alone. Stored channels with such
    text start working. A private key among certificates is dropped. A client
    certificate that is too weak for OpenSSL is refused when it is set, and so
    is a CA file with only a CA-issued server certificate, which never worked.
upgrade:
  - |
    Upgrade every controller and host before setting PEM text that is over
    32 KiB or is not ASCII. Release 0.1.0 closes such a channel.
