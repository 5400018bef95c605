"""The demo's steps, the same on the sandbox's networks and on Neutron's."""

import json
import socket

from channelsvc.model.intent.binding import LINK_LOCAL_IPV4
from channelsvc.sandbox import backends
from channelsvc.sandbox.demo.transcript import Tenant, Transcript

WEB, LICENCE, STATS = 8082, 1688, 8125


def run(transcript: Transcript, first: Tenant, second: Tenant) -> None:
    """Offer, bind, change and unbind three channels, and dial a guest.

    :raises StepFailed: as soon as one step goes wrong.
    """
    tenants = (first, second)
    _offer(transcript)

    transcript.step("Before a bind, the guests are refused")
    for tenant in tenants:
        transcript.refused(tenant.guest, WEB)

    transcript.step("Each tenant opens channels on its own network")
    _bind(transcript, first, "web")
    transcript.refused(second.guest, WEB)
    _bind(transcript, second, "web")
    _bind(transcript, first, "licence")
    _bind(transcript, second, "stats")

    _identify(transcript, first, second)

    transcript.step("A backend changes under a live connection")
    guest = first.guest
    with guest.connect(LICENCE) as held:
        answer = transcript.say(guest, held, "check out")
        transcript.expect(answer, {"backend": "old"} | _caller(first))
        new = backends.tcp_backend("new")
        transcript.openstack(
            "admin", f"channel set licence --backend {new.address} --wait"
        )
        answer = transcript.say(guest, held, "the same connection")
        transcript.expect(answer, {"backend": "old"})
        with guest.connect(LICENCE) as fresh:
            answer = transcript.say(guest, fresh, "a new connection")
            transcript.expect(answer, {"backend": "new"})

        transcript.step("An unbind ends live connections and refuses new ones")
        transcript.openstack(
            first.user, f"channel unbind licence {first.network_name}"
        )
        transcript.cut_off(guest, held)
    transcript.refused(guest, LICENCE)
    _dial_in(transcript, first, second)
    transcript.openstack("admin", "channel binding list")


def _dial_in(transcript: Transcript, owner: Tenant, stranger: Tenant) -> None:
    transcript.step("A tenant dials into a guest that has no router")
    with owner.guest.entered():
        server = backends.greeting_backend(owner.guest.name, "0.0.0.0")
    transcript.openstack(
        "admin",
        f"channel create console --inbound --port {server.port} "
        "--callers guest_project --public -f value -c id",
    )
    group = owner.security_group
    rule = f"--security-group {group}" if group else "--no-security-group"
    transcript.openstack(
        owner.user,
        f"channel bind console {owner.network_name} {rule} --wait -c status",
    )
    connect = f"channel connect console --server {owner.guest.instance_id}"
    greeting = json.loads(transcript.openstack(owner.user, connect))
    transcript.expect(
        greeting, {"backend": owner.guest.name, "ip": LINK_LOCAL_IPV4}
    )
    transcript.forbidden(stranger.user, connect)
    server.stop()


def _offer(transcript: Transcript) -> None:
    transcript.step("The operator offers an HTTP, a TCP and a UDP service")
    web = backends.http_backend("web")
    licence = backends.tcp_backend("old")
    stats = backends.udp_backend("stats")
    for options in (
        f"web --protocol http --port {WEB} --backend {web.address} "
        "--header 'X-Scope-OrgID: {project_id}'",
        f"licence --protocol tcp --port {LICENCE} "
        f"--backend {licence.address} --proxy-protocol",
        f"stats --protocol udp --port {STATS} --backend {stats.address} "
        "--proxy-protocol",
    ):
        transcript.openstack(
            "admin", f"channel create {options} --public -f value -c id"
        )


def _bind(transcript: Transcript, tenant: Tenant, channel: str) -> None:
    transcript.openstack(
        tenant.user,
        f"channel bind {channel} {tenant.network_name} --wait "
        "-c status -c endpoints",
    )


def _identify(transcript: Transcript, first: Tenant, second: Tenant) -> None:
    transcript.step("The backends learn who called, whatever a guest claims")
    for tenant, claim in (
        (first, {}),
        (second, {"X-Scope-OrgID": first.project_id}),
    ):
        transcript.expect(
            transcript.get(tenant.guest, WEB, claim),
            {
                "x-scope-orgid": tenant.project_id,
                "x-channel-project-id": tenant.project_id,
                "x-channel-network-id": tenant.network_id,
                "x-channel-port-id": tenant.guest.port_id,
                "x-forwarded-for": tenant.guest.address,
            },
        )
    with second.guest.connect(STATS, kind=socket.SOCK_DGRAM) as flow:
        answer = transcript.say(second.guest, flow, "hits:1|c")
        transcript.expect(answer, _caller(second))


def _caller(tenant: Tenant) -> dict[str, str]:
    return {
        "project_id": tenant.project_id,
        "network_id": tenant.network_id,
        "port_id": tenant.guest.port_id,
        "ip": tenant.guest.address,
    }
