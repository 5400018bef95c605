"""Settings for the gunicorn that serves each API."""

import sys

threads = 8
timeout = 300
keepalive = 0  # Closing an idle connection would race with its next request.
graceful_timeout = 2
control_socket_disable = True


def post_fork(server: object, worker: object) -> None:
    """Hide gunicorn's arguments, which oslo.config would try to parse."""
    del sys.argv[1:]
