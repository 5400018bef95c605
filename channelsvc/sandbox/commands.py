"""The ``demo`` and ``shell`` commands of ``channelsvc-sandbox``."""

import os
import signal
import subprocess
import sys

from channelsvc.agent.commands import find
from channelsvc.sandbox import backends
from channelsvc.sandbox.demo import steps
from channelsvc.sandbox.demo.transcript import StepFailed, Tenant, Transcript
from channelsvc.sandbox.deployment import Deployment, DeploymentError
from channelsvc.sandbox.topology import TenantNetwork

# On the sandbox's own tmpfs, so that it is deleted with the sandbox.
_DIRECTORY = "/run/sandbox"
_PROGRAMS = {"ip": "iproute2", "haproxy": "haproxy"}

_WELCOME = """
You are in a sealed world. The CLI acts as admin; add --os-cloud alice or
--os-cloud bob to act as a tenant. Leave the shell and all of it goes.

Sample backends (the TCP and UDP ones need --proxy-protocol):
    HTTP {http}    TCP {tcp}    UDP {udp}
Files and the service's log are in {directory}.

Try:
    openstack channel create web --public --protocol http --port 8082 \\
        --backend {http}
    openstack --os-cloud alice channel bind web blue --wait
    ip netns exec blue-vm1 curl http://169.254.169.254:8082/
"""


def missing_packages() -> list[str]:
    """Return the system packages that the sandbox needs and lacks."""
    return [package for name, package in _PROGRAMS.items() if not find(name)]


def demo() -> int:
    """Run the demo, and return the exit status."""
    # Imported late: it brings the whole service into this process.
    from channelsvc.sandbox.demo import guest_rpc

    deployment, tenants = _build()
    transcript = Transcript(deployment.openstack)
    try:
        deployment.start()
        steps.run(transcript, *tenants)
        guest_rpc.run(transcript, tenants[0].guest, f"{_DIRECTORY}/rpc")
    except BrokenPipeError:
        raise
    except (StepFailed, DeploymentError, OSError) as error:
        print(f"\nThe demo failed: {error}", file=sys.stderr)
        if not isinstance(error, DeploymentError):
            print(deployment.log_tail(), file=sys.stderr)
        return 1
    print("\nEvery step did what it says.")
    return 0


def shell(command: list[str]) -> int:
    """Run a command, or the user's shell, and return its exit status."""
    deployment, _ = _build()
    try:
        deployment.start()
    except (DeploymentError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    addresses = {
        "http": backends.http_backend("http").address,
        "tcp": backends.tcp_backend("tcp").address,
        "udp": backends.udp_backend("udp").address,
    }
    print(_WELCOME.format(directory=_DIRECTORY, **addresses), flush=True)
    environment = deployment.environment("admin") | {
        f"{name.upper()}_BACKEND": address
        for name, address in addresses.items()
    }
    # Ctrl-C is the shell's: the sample backends live in this process.
    signal.signal(signal.SIGINT, lambda *_: None)
    command = command or [os.environ.get("SHELL", "/bin/sh")]
    try:
        return subprocess.call(command, env=environment)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return 127


def _build() -> tuple[Deployment, list[Tenant]]:
    print("Two isolated networks, with the same CIDR and guest address:")
    networks, tenants = [], []
    for name, user in (("blue", "alice"), ("red", "bob")):
        network = TenantNetwork(name, user, "10.0.0.0/24")
        network.create()
        guest = network.add_guest("10.0.0.10")
        networks.append(network)
        tenants.append(Tenant(user, user, name, network.id, guest))
        print(
            f"    {name} ({network.subnet}) of project {user}, "
            f"with {guest.name} at {guest.address}",
            flush=True,
        )
    os.makedirs(_DIRECTORY, exist_ok=True)
    return Deployment(_DIRECTORY, networks), tenants
