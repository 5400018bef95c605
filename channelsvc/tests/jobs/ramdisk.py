"""What ironic-python-agent says to Ironic, by the agent's own code.

This runs in the virtualenv that has the agent. The hardware inventory is made
up, because collecting one would probe this machine's disks and BMC.

usage: ramdisk.py API_URL ADDRESS MAC LOG_BYTES
"""

import sys

from ironic_python_agent import (
    config,
    hardware,
    inspector,
    ironic_api_client,
    utils,
)


def main(url, address, mac, log_bytes):
    config.CONF([], default_config_files=[])
    config.CONF.set_override("api_url", url)
    interface = hardware.NetworkInterface("eth0", mac, ipv4_address=address)
    inventory = {"interfaces": [interface], "hostname": "new-node"}
    data = {"inventory": inventory, "logs": "A" * int(log_bytes)}
    inspected = inspector.call_inspector(data, utils.AccumulatedFailures())

    client = ironic_api_client.APIClient(url)
    found = client.lookup_node(
        inventory, timeout=120, starting_interval=0.2, max_interval=1
    )
    client.agent_token = found["config"].get("agent_token")
    client.heartbeat(found["node"]["uuid"], (address, 9999), "https")
    print(inspected["uuid"], found["node"]["uuid"])


if __name__ == "__main__":
    main(*sys.argv[1:])
