"""ironic-python-agent to a standalone Ironic."""

import requests

from channelsvc.tests import daemon
from channelsvc.tests.jobs import base


class InspectionTest(base.JobTestCase):
    def ironic(self, path):
        answer = requests.get(
            f"http://127.0.0.1:6385/v1{path}",
            headers={"X-OpenStack-Ironic-API-Version": "latest"},
            timeout=base.PATIENCE,
        )
        answer.raise_for_status()
        return answer.json()

    def start_ironic(self):
        config = f"--config-file={self.configure('ironic.conf')}"
        daemon.run(base.OPENSTACK / "ironic-dbsync", config, "create_schema")
        return self.launch(
            "ironic",
            base.OPENSTACK / "ironic",
            config,
            ready=lambda: self.ironic("/drivers")["drivers"],
        )

    def test_a_host_without_a_port_is_inspected_and_can_do_no_more(self):
        server = self.start_ironic()
        # The inventory is not published again, so no port has this address.
        machine = self.blue.add_guest("10.0.0.99")
        self.bind(self.offer("ironic-inspection"), self.blue)
        server.wait()

        inspected, found = self.run_in(
            machine,
            *(base.OPENSTACK / "python", "-I", base.SOURCE / "ramdisk.py"),
            f"http://{base.HOST}:6385",
            *(machine.address, machine.mac, 12 << 20),
        ).split()

        self.assertEqual(inspected, found)
        node = f"/nodes/{found}"
        stored = self.await_true(
            lambda: self.ironic(f"{node}/inventory"), "the inventory"
        )
        self.assertEqual("new-node", stored["inventory"]["hostname"])
        (port,) = self.ironic(f"{node}/ports")["ports"]
        self.assertEqual(machine.mac, port["address"])

        # Ironic has no authentication here, so only the channel refuses.
        for method, path in (
            ("GET", "/v1"),
            ("GET", "/v1/nodes"),
            ("GET", "//v1/nodes"),
            ("POST", "/v1/nodes"),
            ("DELETE", f"/v1{node}"),
            ("GET", f"/v1{node}/inventory"),
            ("GET", "/v1/lookup/../nodes"),
            ("POST", "/"),
        ):
            status = self.status_of(machine, 6385, method, path)
            self.assertEqual(403, status, f"{method} {path}")
