"""Has a release fill a database with every kind of object."""

import functools
import json
import subprocess
import sys

import oslo_messaging

from channelsvc.sandbox import waiting
from channelsvc.tests.compatibility import objects
from channelsvc.tests.compatibility.control_plane import PATIENCE

#: Seconds between reports: these agents never count as silent.
_INTERVAL = 2**31 - 1
SERVER = "00000000-0000-4000-8000-000000000001"


class _Filler:
    def __init__(self, service, cloud):
        self.service, self.cloud = service, cloud
        self.ids = {}

    def api(self, method, path, body=None, user="admin"):
        response = self.service.request(method, f"/v1{path}", body, user)
        assert response.ok, response.text
        return next(iter(response.json().values())) if response.text else None

    def create(self, noun, key, fields, user="admin"):
        made = self.api("POST", f"/{noun}s", {noun: fields}, user)
        self.ids[key] = made["id"]

    def bind(self, channel, network, user="admin", **fields):
        fields["channel_id"] = self.ids[channel]
        if network:
            fields["network_id"] = self.ids[network]
        self.create("binding", f"{channel}_on_{network}", fields, user)

    def networks(self):
        for name, project in (
            ("blue", "alice"),
            ("red", "bob"),
            ("spare", "alice"),
        ):
            network = self.ids[name] = self.cloud.add_network(
                name=name, project_id=project, tags=[f"{name}-tag"]
            )
            self.cloud.add_port(
                network, project_id=project, device_owner="network:dhcp"
            )
        self.cloud.servers[SERVER] = "alice"
        self.ids["port"] = self.cloud.add_port(
            self.ids["blue"],
            device_id=SERVER,
            allowed_address_pairs=[
                {"ip_address": "10.9.0.0/24", "mac_address": None}
            ],
            **{"binding:vif_details": {"bound_drivers": {"0": "ovn"}}},
        )["id"]
        for name in "blue", "red", "spare":
            copied = functools.partial(self.copied, self.ids[name])
            waiting.until(copied, f"a copy of {name}", PATIENCE)

    def copied(self, network_id):
        """A conductor stops waiting for Neutron after a few seconds."""
        try:
            return self.service.call("read_network", network_id=network_id)
        except oslo_messaging.RemoteError as error:
            if error.exc_type != "Unavailable":
                raise
            return False

    def channels(self):
        for name, fields in objects.channels(8080).items():
            self.create("channel", name, fields)
        quota = {
            "channels": 3,
            "bindings": -1,
            "backend_cidrs": ["192.0.2.0/24"],
        }
        self.api("PATCH", "/quotas/alice", {"quota": quota})
        delegated = objects.channels(8090)["both"] | {"visibility": "private"}
        self.create("channel", "delegated", delegated, "alice")
        self.api("PUT", f"/channels/{self.ids['datagrams']}/projects/alice")

    def bindings(self):
        self.bind("web", "blue", "alice", port_ids=[self.ids["port"]])
        for channel in "stream", "disabled", "delegated":
            self.bind(channel, "blue", "alice")
        self.bind("stream", "red", "bob")
        self.bind("stream", "spare", "alice")
        for network, decision in ("blue", "approve"), ("spare", "reject"):
            binding = self.ids[f"stream_on_{network}"]
            self.api("POST", f"/bindings/{binding}/{decision}")
        self.bind("agent", None, server_id=SERVER, alias="db1", link="unix")
        self.bind(
            "datagrams",
            "blue",
            "alice",
            mode="port",
            subnet_id=self.ids["blue"],
            ip_address="10.0.0.200",
        )

    def rules(self):
        optional = {
            "channel_id": self.ids["both"],
            "name": objects.TEXT,
            "description": "Everywhere",
            "all_networks": True,
        }
        self.create("rule", "optional_rule", optional)
        mandatory = {
            "channel_id": self.ids["web"],
            "project_ids": ["bob"],
            "network_tags": ["red-tag"],
            "network_ids": [self.ids["red"]],
            "mandatory": True,
        }
        self.create("rule", "mandatory_rule", mandatory)
        query = f"channel_id={self.ids['both']}&network_id={self.ids['spare']}"
        (opted_out,) = self.api("GET", f"/bindings?{query}")
        self.api("DELETE", f"/bindings/{opted_out['id']}", user="alice")

    def reports(self):
        serving = {
            "id": self.ids["web_on_blue"],
            "revision": 1,
            "channel_revision": 1,
            "state": "serving",
            "addresses": ["169.254.169.254"],
            "usage": {"connections": 12, "bytes_from_guests": 2**40},
            "backends": [{"host": "192.0.2.10", "port": 1, "healthy": True}],
        }
        anchor = f"namespace:ovnmeta-{self.ids['blue']}"
        for host, fields in {
            "node1": {"anchors": [anchor], "bindings": [serving]},
            "gateway1": {"gateway": True},
        }.items():
            report = {"host": host, "version": "1", "interval": _INTERVAL}
            self.service.call(
                "report",
                report=json.dumps(report | {"full": True} | fields),
                sequence=1,
            )
        request = json.dumps(
            {"host": "gateway1", "anchors": ["gateway:gateway1"]}
        )
        waiting.until(
            lambda: (
                "10.0.0.200/24"
                in self.service.call("get_plan", request=request)
            ),
            "the port to be placed",
            PATIENCE,
        )

    def rotate_keys(self):
        """Leave secrets under an old key and under the current one."""
        manage = "from channelsvc.cmd.manage import main; exit(main())"
        config = f"--config-file={self.service.config_file}"
        subprocess.run(
            [sys.executable, "-c", manage, config, "keys", "rotate"],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        self.create("channel", "newer", objects.channels(8100)["web"])
        self.bind("newer", "red", "bob")


def fill(service, cloud):
    """Return the id of each object that was made, by a name."""
    filler = _Filler(service, cloud)
    filler.networks()
    filler.channels()
    filler.bindings()
    filler.rules()
    filler.rotate_keys()
    filler.reports()
    return filler.ids
