"""The commands of ``tools/cloud`` that run inside the cloud."""

import argparse
import os

from channelsvc.tests.cloud.lab import cloud, demo
from channelsvc.tests.cloud.lab.channels import deployment
from channelsvc.tests.cloud.lab.machines import namespaces
from channelsvc.tests.cloud.lab.openstack import accounts
from channelsvc.tests.cloud.lab.workloads import guests


def boot(arguments: argparse.Namespace) -> None:
    cloud.boot()


def deploy(arguments: argparse.Namespace) -> None:
    deployment.start()


def show_demo(arguments: argparse.Namespace) -> None:
    demo.show()


def execute(arguments: argparse.Namespace) -> None:
    command = arguments.words or ["bash"]
    os.environ.update(accounts.user(arguments.user).environment)
    os.execvp(command[0], command)


def plug(arguments: argparse.Namespace) -> None:
    user = accounts.user(arguments.user)
    networks = [
        network["id"]
        for network in user.network.get("/networks")
        if arguments.network in (network["id"], network["name"])
    ]
    if len(networks) != 1:
        raise namespaces.CloudError(
            f"{user.name} sees {len(networks)} networks called "
            f"{arguments.network!r}: give the id of one"
        )
    port = user.network.create(
        "port", name=arguments.name, network_id=networks[0]
    )
    server = guests.boot_server(user, arguments.name, port["id"])
    guest = guests.Guest(arguments.name)
    guest.plug(port["id"])
    print(f"server {server}\nport {port['id']}")
    if not arguments.no_dhcp:
        guest.lease()
        print(guest.run("ip", "-brief", "address", "show", "eth0"), end="")


def unplug(arguments: argparse.Namespace) -> None:
    guests.Guest(arguments.name).unplug()
    admin = accounts.user("admin")
    for port in admin.network.get(f"/ports?name={arguments.name}"):
        admin.compute.delete(f"/servers/{port['device_id']}")
        admin.network.delete(f"/ports/{port['id']}")


def control(arguments: argparse.Namespace) -> None:
    services = cloud.services()
    if arguments.service not in services:
        raise namespaces.CloudError(
            f"no service {arguments.service!r}: use {', '.join(services)}"
        )
    if arguments.command != "start":
        services[arguments.service].stop()
    if arguments.command != "stop":
        services[arguments.service].start()
