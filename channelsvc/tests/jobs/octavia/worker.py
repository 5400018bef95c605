"""What octavia-worker does to an amphora, by Octavia's own driver.

This runs in the virtualenv that has Octavia. It takes the place of the flows,
which need Nova and Neutron. It reads the name of a step and its arguments from
each line, as JSON, and answers with a line of JSON.

usage: worker.py OPTION...
"""

import json
import sys
import traceback
import uuid

from keystoneauth1 import session
from octavia.amphorae.backends.agent import agent_jinja_cfg
from octavia.amphorae.drivers.haproxy import rest_api_driver
from octavia.common import constants, data_models, service
from octavia.db import api, base_models, models, repositories
from octavia.network import data_models as network

NEW = {
    "project_id": "bob",
    "provisioning_status": "ACTIVE",
    "operating_status": "OFFLINE",
    "enabled": True,
}
#: What Octavia's migrations, which cannot run on SQLite, would store.
NAMES = {
    models.Algorithm: constants.SUPPORTED_LB_ALGORITHMS,
    models.AmphoraRoles: constants.SUPPORTED_AMPHORA_ROLES,
    models.ClientAuthenticationMode: constants.SUPPORTED_CLIENT_AUTH_MODES,
    models.LBTopology: constants.SUPPORTED_LB_TOPOLOGIES,
    models.OperatingStatus: constants.SUPPORTED_OPERATING_STATUSES,
    models.Protocol: constants.SUPPORTED_PROTOCOLS,
    models.ProvisioningStatus: constants.SUPPORTED_PROVISIONING_STATUSES,
}


def create(amphora_id, address, vip, vrrp_ip, member):
    """Store a load balancer, and return its amphora agent's configuration."""
    base_models.BASE.metadata.create_all(api.get_engine())
    balancer, pool, listener, backend = (str(uuid.uuid4()) for _ in range(4))
    owned = {"load_balancer_id": balancer}
    rows = [
        *(table(name=name) for table in NAMES for name in NAMES[table]),
        models.LoadBalancer(
            id=balancer,
            topology="SINGLE",
            **NEW | {"provisioning_status": "PENDING_CREATE"},
        ),
        models.Vip(ip_address=vip, **owned),
        models.Amphora(
            id=amphora_id,
            lb_network_ip=address,
            vrrp_ip=vrrp_ip,
            status="ALLOCATED",
            role="STANDALONE",
            **owned,
        ),
        models.Pool(
            id=pool,
            protocol="HTTP",
            lb_algorithm="ROUND_ROBIN",
            **owned,
            **NEW,
        ),
        models.Member(
            id=backend,
            pool_id=pool,
            ip_address=member[0],
            protocol_port=member[1],
            weight=1,
            backup=False,
            **NEW,
        ),
        models.Listener(
            id=listener,
            protocol="HTTP",
            protocol_port=80,
            connection_limit=100,
            default_pool_id=pool,
            peer_port=1025,
            **owned,
            **NEW,
        ),
    ]
    with api.session().begin() as transaction:
        for row in rows:
            transaction.add(row)
            transaction.flush()
    templater = agent_jinja_cfg.AgentJinjaTemplater()
    return templater.build_agent_config(amphora_id, "SINGLE")


def greet(amphora_id, address, client_cert=None):
    """Try once to reach an amphora, and return its host's name."""
    driver = rest_api_driver.HaproxyAmphoraLoadBalancerDriver()
    for client in driver.clients.values():
        client.session.cert = client_cert or client.session.cert
    amphora = data_models.Amphora(id=amphora_id, lb_network_ip=address)
    return driver.get_info(amphora, raise_retry_exception=True)["hostname"]


def configure(amphora_id, vip_mac, vip_cidr):
    """Wait for an amphora, plug its VIP and start its listener."""
    with api.session().begin() as transaction:
        amphora = repositories.AmphoraRepository().get(
            transaction, id=amphora_id
        )
        balancer = repositories.LoadBalancerRepository().get(
            transaction, id=amphora.load_balancer_id
        )
    driver = rest_api_driver.HaproxyAmphoraLoadBalancerDriver()
    driver.get_info(amphora)
    port = network.Port(mac_address=vip_mac, network=network.Network(mtu=1500))
    subnet = network.Subnet(cidr=vip_cidr, host_routes=[])
    driver.post_vip_plug(amphora, balancer, {}, port, subnet, [])
    driver.update(balancer)
    with api.session().begin() as transaction:
        repositories.LoadBalancerRepository().update(
            transaction, balancer.id, provisioning_status="ACTIVE"
        )


def call(url, authority):
    """Call another service as Octavia's clients do; return the status."""
    return session.Session(verify=authority).get(url).status_code


def main():
    service.prepare_service(sys.argv)
    steps = {step.__name__: step for step in (create, greet, configure, call)}
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            answer = {"result": steps[name](*arguments)}
        except Exception as error:
            traceback.print_exc()
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
