"""What the relay and HAProxy's configuration agree on about an end of file."""

#: On this socket of HAProxy's, an end of file means that the guest has gone,
#: and aborts its request. On ``http.sock``, which is all that the first
#: release knows, it is a half-close.
ABORTING_SOCKET = "aborting.sock"

#: Stands for a half-close there. HAProxy answers the requests before it, and
#: then closes the connection in silence.
LAST_METHOD = "CHANNEL-END"
LAST_REQUEST = f"{LAST_METHOD} / HTTP/1.1\r\nHost: end\r\n\r\n".encode()
