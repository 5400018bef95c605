"""Nova with its fake hypervisor, Placement, and a stand-in for Glance."""

import sys

from channelsvc.tests import daemon
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import accounts, infrastructure, wsgi

FLAVOR = "tiny"
_ENVIRONMENT = {
    "OS_NOVA_DISABLE_EVENTLET_PATCHING": "true",
    "OS_NOVA_CONFIG_DIR": str(layout.ETC),
    "OS_NOVA_CONFIG_FILES": (
        f"{layout.STATE}/venv/etc/nova/api-paste.ini;nova.conf"
    ),
}


def apis() -> list[daemon.Daemon]:
    return [
        wsgi.service(
            "placement",
            "placement.wsgi.api",
            8778,
            OS_PLACEMENT_CONFIG_DIR=str(layout.ETC),
        ),
        wsgi.service("nova", "nova.wsgi.osapi_compute", 8774, **_ENVIRONMENT),
        wsgi.service(
            "nova-metadata", "nova.wsgi.metadata", 8775, **_ENVIRONMENT
        ),
        hosts.CONTROLLER.service(
            "glance",
            *(sys.executable, "-m", f"{__package__}.glance"),
            ready=lambda: wsgi.answers(9292),
        ),
    ]


def _program(name: str, *queues: str) -> daemon.Daemon:
    return hosts.CONTROLLER.service(
        name,
        layout.BIN / name,
        f"--config-file={layout.ETC}/nova.conf",
        ready=lambda: infrastructure.have_consumers(*queues),
        **_ENVIRONMENT,
    )


def rpc_servers() -> list[daemon.Daemon]:
    """Return the services that exit unless Placement already answers."""
    return [
        _program("nova-conductor", "conductor"),
        _program("nova-scheduler", "scheduler"),
    ]


def compute() -> daemon.Daemon:
    return _program("nova-compute")


def create_flavor() -> None:
    accounts.user("admin").compute.create(
        "flavor", id=FLAVOR, name=FLAVOR, vcpus=1, ram=64, disk=1
    )


def can_schedule() -> bool:
    """Tell whether the hypervisor has given Placement its inventory."""
    providers = accounts.user("admin").placement.get("/resource_providers")
    return any(provider["generation"] for provider in providers)
