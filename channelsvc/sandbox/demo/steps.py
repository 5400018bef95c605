"""The demo's steps, the same on the sandbox's networks and on Neutron's."""

import socket

from channelsvc.sandbox import backends
from channelsvc.sandbox.demo.transcript import Stage, Tenant

WEB, LICENCE, STATS = 8082, 1688, 8125


def tell(stage: Stage, first: Tenant, second: Tenant) -> None:
    """Offer, bind, change and unbind three channels.

    :raises StepFailed: as soon as one step goes wrong.
    """
    tenants = (first, second)
    _offer(stage)

    stage.step("Before a bind, the guests are refused")
    for tenant in tenants:
        stage.refused(tenant.guest, WEB)

    stage.step("Each tenant opens channels on its own network")
    _bind(stage, first, "web")
    stage.refused(second.guest, WEB)
    _bind(stage, second, "web")
    _bind(stage, first, "licence")
    _bind(stage, second, "stats")

    _identify(stage, first, second)

    stage.step("A backend changes under a live connection")
    guest = first.guest
    with guest.connect(LICENCE) as held:
        answer = stage.say(guest, held, "check out")
        stage.expect(answer, {"backend": "old"} | _caller(first))
        new = backends.tcp_backend("new")
        stage.openstack(
            "admin", f"channel set licence --backend {new.address} --wait"
        )
        answer = stage.say(guest, held, "the same connection")
        stage.expect(answer, {"backend": "old"})
        with guest.connect(LICENCE) as fresh:
            answer = stage.say(guest, fresh, "a new connection")
            stage.expect(answer, {"backend": "new"})

        stage.step("An unbind ends live connections and refuses new ones")
        stage.openstack(
            first.user, f"channel unbind licence {first.network_name}"
        )
        stage.cut_off(guest, held)
    stage.refused(guest, LICENCE)
    stage.openstack("admin", "channel binding list")


def _offer(stage: Stage) -> None:
    stage.step("The operator offers an HTTP, a TCP and a UDP service")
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
        stage.openstack(
            "admin", f"channel create {options} --public -f value -c id"
        )


def _bind(stage: Stage, tenant: Tenant, channel: str) -> None:
    stage.openstack(
        tenant.user,
        f"channel bind {channel} {tenant.network_name} --wait "
        "-c status -c endpoints",
    )


def _identify(stage: Stage, first: Tenant, second: Tenant) -> None:
    stage.step("The backends learn who called, whatever a guest claims")
    for tenant, claim in (
        (first, {}),
        (second, {"X-Scope-OrgID": first.project_id}),
    ):
        stage.expect(
            stage.get(tenant.guest, WEB, claim),
            {
                "x-scope-orgid": tenant.project_id,
                "x-channel-project-id": tenant.project_id,
                "x-channel-network-id": tenant.network_id,
                "x-channel-port-id": tenant.guest.port_id,
                "x-forwarded-for": tenant.guest.address,
            },
        )
    with second.guest.connect(STATS, kind=socket.SOCK_DGRAM) as flow:
        answer = stage.say(second.guest, flow, "hits:1|c")
        stage.expect(answer, _caller(second))


def _caller(tenant: Tenant) -> dict[str, str]:
    return {
        "project_id": tenant.project_id,
        "network_id": tenant.network_id,
        "port_id": tenant.guest.port_id,
        "ip": tenant.guest.address,
    }
