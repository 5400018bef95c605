"""Keystone, with the cloud's users and catalogue."""

from cryptography import fernet

from channelsvc.tests import daemon, servers
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.openstack import accounts, wsgi

CATALOGUE = {
    "network": "http://controller:9696",
    "compute": "http://controller:8774/v2.1",
    "placement": "http://controller:8778",
    "image": "http://controller:9292",
}
ROLES = {
    "alice": ["member"],
    "bob": ["member"],
    "auditor": ["reader"],
    "neutron": ["service"],
    "nova": ["service", "admin"],
}


def service() -> daemon.Daemon:
    return wsgi.service(
        "keystone",
        "keystone.wsgi.api",
        5000,
        OS_KEYSTONE_CONFIG_FILES=str(layout.ETC / "keystone.conf"),
    )


def write_keys() -> None:
    """Do what ``keystone-manage fernet_setup`` does, without its start-up."""
    keys = layout.STATE / "fernet"
    keys.mkdir(mode=0o700)
    for name in ("0", "1"):
        (keys / name).write_bytes(fernet.Fernet.generate_key())


def populate() -> None:
    keystone = accounts.User("admin").identity
    projects = {
        name: keystone.create("project", name=name, domain_id="default")["id"]
        for name in ("service", *accounts.TENANTS)
    }
    roles = {role["name"]: role["id"] for role in keystone.get("/roles")}
    for name, granted in ROLES.items():
        user = keystone.create(
            "user", name=name, password=servers.PASSWORD, domain_id="default"
        )
        project = projects[accounts.User(name).project_name]
        for role in granted:
            keystone.call(
                "PUT",
                f"/projects/{project}/users/{user['id']}/roles/{roles[role]}",
            )
    for kind, url in CATALOGUE.items():
        entry = keystone.create("service", name=kind, type=kind)
        for interface in ("public", "internal"):
            keystone.create(
                "endpoint",
                service_id=entry["id"],
                interface=interface,
                url=url,
                region_id=layout.REGION,
            )
