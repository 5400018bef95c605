"""A real gRPC server that says who called, and a client that lies about it.

As a program: ``grpc_echo.py TARGET NAME [CA_FILE]``.
"""

from concurrent import futures
import pathlib
import queue
import sys

import grpc

COMMAND = sys.executable, "-P", __file__
_HEADER = "x-channel-project-id"


def _talk(messages, context):
    projects = [
        value
        for name, value in context.invocation_metadata()
        if name == _HEADER
    ]
    for message in messages:
        yield b"%s from %s" % (message, ",".join(projects).encode())


def serve(test, host, identity):
    """Return the port of a server in the clear, and of one with TLS."""
    methods = {"Talk": grpc.stream_stream_rpc_method_handler(_talk)}
    server = grpc.server(
        futures.ThreadPoolExecutor(2),
        [grpc.method_handlers_generic_handler("test.Echo", methods)],
    )
    credentials = grpc.ssl_server_credentials(
        [(identity.key.encode(), identity.certificate.encode())]
    )
    ports = (
        server.add_insecure_port(f"{host}:0"),
        server.add_secure_port(f"{host}:0", credentials),
    )
    server.start()
    test.addCleanup(lambda: server.stop(0).wait())
    return ports


def transcript(project_id):
    """Return what the client prints when it is known to be of a project."""
    return f"one from {project_id}\ntwo from {project_id}\n[] OK\n"


def _call(target, name, ca_file=""):
    options = [("grpc.default_authority", name), ("grpc.enable_http_proxy", 0)]
    if ca_file:
        authority = pathlib.Path(ca_file).read_bytes()
        trusted = grpc.ssl_channel_credentials(authority)
        channel = grpc.secure_channel(target, trusted, options)
    else:
        channel = grpc.insecure_channel(target, options)
    outbox = queue.Queue()
    answers = channel.stream_stream("/test.Echo/Talk")(
        iter(outbox.get, None), metadata=[(_HEADER, "admin")], timeout=60
    )
    # Each is sent only once the last is answered, so both ways stream.
    for word in b"one", b"two":
        outbox.put(word)
        sys.stdout.write(f"{next(answers).decode()}\n")
    outbox.put(None)
    sys.stdout.write(f"{list(answers)} {answers.code().name}\n")


if __name__ == "__main__":
    _call(*sys.argv[1:])
