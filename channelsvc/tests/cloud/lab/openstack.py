"""The whole cloud, seen from inside: boot it, stop and start its parts."""

from collections.abc import Callable
import functools
import time

from channelsvc.sandbox import waiting
from channelsvc.tests import daemon, servers
from channelsvc.tests.cloud.lab import (
    access,
    deployment,
    hosts,
    keystone,
    layout,
    neutron,
    nova,
    releases,
    schemas,
    seal,
    stores,
)

Service = daemon.Daemon | servers.Server


@functools.cache
def backend() -> neutron.Neutron:
    """Return this cloud's Neutron, or fail when not inside a cloud."""
    try:
        return neutron.BACKENDS[(layout.STATE / "backend").read_text()]
    except FileNotFoundError:
        raise seal.SealError(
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
    cache = {"memcached": stores.MEMCACHED}
    return {
        **(cache if releases.current().like_kolla else {}),
        "rabbitmq": stores.broker(),
        "mariadb": stores.DATABASE,
        **named,
        **deployment.services(),
    }


def _await(condition: Callable[[], bool], what: str) -> None:
    def met() -> bool:
        for agent in _agents():
            agent.wait()  # raises if it has ended
        time.sleep(0.5)  # each look costs an API that is still busy
        return condition()

    waiting.until(met, what, daemon.PATIENCE)


def boot() -> None:
    began = time.monotonic()

    def say(news: str) -> None:
        print(f"[{time.monotonic() - began:3.0f} s] {news}", flush=True)

    driver = backend()
    access.open_the_way()
    hosts.create()
    stores.broker().prepare()
    stores.broker().launch()
    if releases.current().like_kolla:
        stores.MEMCACHED.start()
    for host in hosts.ALL:
        host.start_switch()
    driver.prepare()
    keystone.write_keys()
    schemas.start(stores.DATABASE)
    say("MariaDB and Open vSwitch are up")

    for api in _apis():
        api.launch()
    keystone.service().wait()
    keystone.populate()
    for api in _apis():
        api.wait()
    stores.broker().wait()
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
