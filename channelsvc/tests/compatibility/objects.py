"""Request bodies that between them set every field of every object."""

from channelsvc.tests import certificates

#: Of a backend, so that an agent has a name to resolve.
HOST_NAME = "backend.example"
TEXT = 'Zoë\'s "naïve" 日本語 🙂; DROP TABLE --'


def channels(first_port):
    """Return a channel of each protocol, by name, on consecutive ports."""
    authority = certificates.Authority()
    backends = [
        {"host": "192.0.2.10", "port": 8000, "weight": 3},
        {"host": "2001:db8::10", "backup": True},
        {"host": HOST_NAME},
    ]
    found = {
        "web": {
            "protocol": "http",
            "description": TEXT,
            "tags": ["monitoring", "Größe"],
            "backends": backends,
            "require": "instance",
            "signing_secret": f"test-only {TEXT}",
            "health_check": {"type": "http", "path": "/up", "interval": 7},
            "http": {
                "headers": {"Authorization": "Bearer test-only {project_id}"},
                "allow": [
                    {"methods": ["GET"], "path_prefix": "/a", "exact": True}
                ],
                "host": "web.example:8443",
                "max_body": 2**40,
                "websocket": True,
                "keep_alive_after_body": True,
                "tls": {
                    "ca_certificate": authority.certificate,
                    "server_name": "web.example",
                    **authority.issue("test-only").as_client(),
                },
            },
        },
        "stream": {
            "protocol": "tcp",
            "backends": backends,
            "approval": "manual",
            "balance": "source",
            "require": "port",
            "proxy_protocol": True,
            "source_address": "stable",
            "idle_timeout": 0,
            "health_check": {"type": "tcp"},
            "limits": {
                "connections_per_guest": 11,
                "connections_per_network": 12,
                "rate_per_guest": 13,
                "bytes_per_second_per_guest": 2**40,
            },
        },
        "datagrams": {
            "protocol": "udp",
            "backends": backends[:1],
            "require": "network",
            "visibility": "shared",
        },
        "both": {"protocol": "tcp_udp", "backends": backends[:1]},
        "disabled": {
            "protocol": "tcp",
            "backends": backends[:1],
            "enabled": False,
        },
        "agent": {
            "protocol": "rpc",
            "rpc": {
                "bus": "main",
                "exchange": "dbaas",
                "topic": "guestagent.{alias}",
                "casts": ["prepare"],
                "calls": ["describe"],
                "guest_casts": {"conductor": ["heartbeat"]},
                "context_keys": ["request_id"],
            },
        },
    }
    return {
        name: {"name": name, "ports": [port], "visibility": "public"} | fields
        for port, (name, fields) in enumerate(found.items(), first_port)
    }
