"""The whole cloud: boot it, and name the parts that stop and start."""

from collections.abc import Callable
import functools
import time

from channelsvc.tests import daemon, servers
from channelsvc.tests.cloud.lab import layout, releases
from channelsvc.tests.cloud.lab.channels import deployment
from channelsvc.tests.cloud.lab.machines import (
    checkout_access,
    hosts,
    namespaces,
)
from channelsvc.tests.cloud.lab.openstack import (
    infrastructure,
    keystone,
    neutron,
    nova,
    schemas,
)
from channelsvc.tests.cloud.lab.workloads import guests

Service = daemon.Daemon | servers.Server


@functools.cache
def backend() -> neutron.Neutron:
    """Return this cloud's Neutron, or fail when not inside a cloud."""
    try:
        return neutron.BACKENDS[(layout.STATE / "backend").read_text()]
    except FileNotFoundError:
        raise namespaces.CloudError(
            "this runs only inside a test cloud: use tools/cloud"
        ) from None


def _apis() -> list[daemon.Daemon]:
    return [keystone.service(), backend().api(), *nova.apis()]


def _servers() -> list[daemon.Daemon]:
    return [*backend().rpc_servers(), *nova.rpc_servers()]


def _agents() -> list[daemon.Daemon]:
    return [*backend().agents(), nova.compute()]


def services() -> dict[str, Service]:
    """Return what can be stopped and started, by name."""
    named = {each.name: each for each in (*_apis(), *_servers(), *_agents())}
    cache = {"memcached": infrastructure.MEMCACHED}
    return {
        **(cache if releases.current().like_kolla else {}),
        "rabbitmq": infrastructure.broker(),
        "mariadb": infrastructure.DATABASE,
        **named,
        **deployment.services(),
    }


def _await(condition: Callable[[], bool], what: str) -> None:
    def met() -> bool:
        for agent in _agents():
            agent.wait()  # raises if it has ended
        return condition()

    guests.await_openstack(met, what)


def boot() -> None:
    began = time.monotonic()

    def say(step: str) -> None:
        print(f"[{time.monotonic() - began:3.0f} s] {step}", flush=True)

    driver = backend()
    checkout_access.allow_other_users()
    hosts.create()
    infrastructure.broker().prepare()
    infrastructure.broker().launch()
    if releases.current().like_kolla:
        infrastructure.MEMCACHED.start()
    for host in hosts.ALL:
        host.start_switch()
    driver.prepare()
    keystone.write_keys()
    schemas.start(infrastructure.DATABASE)
    say("MariaDB and Open vSwitch are up")

    for api in _apis():
        api.launch()
    keystone.service().wait()
    keystone.populate()
    for api in _apis():
        api.wait()
    infrastructure.broker().wait()
    say("RabbitMQ and the APIs are up")

    # A call sent before its queue exists is lost, and retried a minute later.
    for server in _servers():
        server.launch()
    nova.create_flavor()
    for server in _servers():
        server.wait()
    for agent in _agents():
        agent.launch()
    _await(driver.agents_alive, "Neutron's agents to report")
    _await(nova.can_schedule, "Nova to find its compute host")
    say(f"the {driver.name} cloud is up ({releases.current().name})")
