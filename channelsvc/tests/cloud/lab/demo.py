"""The demo, on real Keystone, Neutron and Nova."""

from channelsvc.sandbox.demo import steps, transcript
from channelsvc.tests.cloud.lab.channels import deployment
from channelsvc.tests.cloud.lab.openstack import accounts
from channelsvc.tests.cloud.lab.workloads import guests, tenants


def show() -> None:
    deployment.start()
    output = transcript.Transcript(
        lambda user, *words: accounts.user(user).openstack(*words)
    )
    output.step("Two tenants boot a server each, on networks with no router")
    steps.run(
        output,
        _tenant(output, "alice", "blue"),
        _tenant(output, "bob", "green"),
    )


def _tenant(
    output: transcript.Transcript, name: str, network_name: str
) -> transcript.Tenant:
    user = accounts.user(name)
    network = tenants.Network(user, network_name)
    guest = guests.Guest(f"{name}vm")
    network.boot(guest, "10.0.0.10")
    network.await_metadata()
    output.openstack(name, "server list -c ID -c Name -c Status -c Networks")
    return transcript.Tenant(
        name, user.project_id, network.name, network.id, guest, "default"
    )
