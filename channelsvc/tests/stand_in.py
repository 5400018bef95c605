"""Just enough of Keystone, Neutron, Nova and Placement to fail in chosen ways.

It exists for the faults that real ones cannot be made to show: a listing that
falls short, a proxy's 404, a reply lost after the work was done. The cloud
tests check everything else against the real services.
"""

from http import server
import json
import threading
import time
from urllib import parse

import fixtures
from keystoneauth1 import loading
from oslo_utils import uuidutils


class Cloud(fixtures.Fixture):
    def _setUp(self):
        self.items = {
            name: {}
            for name in (
                "networks",
                "subnets",
                "ports",
                "rbac_policies",
                "agents",
                "trunks",
                "extensions",
            )
        }
        self.servers = {}
        #: The ids that Keystone has.
        self.projects = set()
        #: The project of each deleted server that Nova has not yet archived.
        self.deleted_servers = {}
        #: The project of each server that has an allocation in Placement.
        self.allocations = {}
        #: Called, with no lock held, before each request is answered.
        self.stall = lambda request: None
        self.roles = ["service"]
        #: Hosts that ports can be bound to.
        self.reachable = {"gateway1", "gateway2"}
        #: On routed networks, the subnet of each host's segment.
        self.segments = {}
        #: Neutron's clock, which dates the changes of ports.
        self.clock = time.time
        #: Seconds by which its Date headers lag; None to send none.
        self.date_lag = 0
        #: Given each notification's event and payload.
        self.notify = lambda event, payload: None
        #: Neutron's option. By default it refuses ``changed_since``.
        self.filter_validation = True
        #: How many ports all listings have held.
        self.ports_listed = 0
        self._revisions = {}
        self.requests = []
        #: Given "METHOD /path" and the honest answer, returns the one to send.
        self.tamper = lambda request, answer: answer
        self.lock = threading.Lock()
        httpd = server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        httpd.cloud = self
        self.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        self.addCleanup(httpd.server_close)
        self.addCleanup(httpd.shutdown)

    def configure(self, conf):
        for group in "neutron", "nova":
            options = loading.get_auth_plugin_conf_options("v3password")
            conf.register_opts(options, group)
            for name, value in {
                "auth_type": "v3password",
                "auth_url": f"{self.url}/v3",
                "user_id": "channelsvc",
                "password": "secret",
                "project_id": "service",
                "endpoint_override": self.url,
                "status_code_retry_delay": 0.001,
            }.items():
                conf.set_override(name, value, group)

    def fail(self, prefix, answer=(500, {})):
        """Do the work of matching requests, but send another answer."""
        self.tamper = lambda request, honest: (
            answer if request.startswith(prefix) else honest
        )

    def mend(self):
        self.tamper = lambda request, answer: answer

    def add(self, collection, **fields):
        item = {
            "id": uuidutils.generate_uuid(),
            "project_id": "alice",
        } | fields
        self.items[collection][item["id"]] = item
        return item

    def add_network(self, dhcp=True, **fields):
        defaults = {"name": "blue", "shared": False}
        network = self.add("networks", **defaults | {"mtu": 1442} | fields)
        self.add(
            "subnets",
            id=network["id"],
            network_id=network["id"],
            cidr="10.0.0.0/24",
            gateway_ip="10.0.0.1",
            enable_dhcp=dhcp,
            host_routes=[],
        )
        return network["id"]

    def add_subnet(self, network_id, number, **fields):
        defaults = {
            "network_id": network_id,
            "cidr": f"10.0.{number}.0/24",
            "gateway_ip": f"10.0.{number}.1",
            "enable_dhcp": True,
            "host_routes": [],
        }
        return self.add("subnets", **defaults | fields)["id"]

    def address(self, subnet_id, number):
        """Return ``fixed_ips`` that hold one address of a subnet."""
        cidr = self.items["subnets"][subnet_id]["cidr"]
        address = cidr.replace("0/24", str(number))
        return [{"ip_address": address, "subnet_id": subnet_id}]

    def add_port(self, network_id, **fields):
        number = len(self.items["ports"]) + 10
        defaults = {
            "network_id": network_id,
            "status": "ACTIVE",
            "admin_state_up": True,
            "mac_address": f"fa:16:3e:00:00:{number:02x}",
            "fixed_ips": [
                {"ip_address": f"10.0.0.{number}", "subnet_id": network_id}
            ],
            "device_owner": "compute:nova",
            "device_id": "",
            "binding:host_id": "node1",
            "binding:vif_type": "ovs",
        }
        return self.add("ports", **defaults | fields)

    def commit(self):
        """Revise and date what a test has changed. Each listing does so first.

        As in Neutron, a port's revision covers its binding, addresses, pairs
        and port security, but not its trunk. A network's covers its subnets
        and RBAC entries, but not its ports.
        """
        parts = {key: [] for key in self.items["networks"]}
        for name, owner in (
            ("subnets", "network_id"),
            ("rbac_policies", "object_id"),
        ):
            for item in list(self.items[name].values()):
                parts.get(item.get(owner), []).append(item)
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.clock()))
        for name in "networks", "ports":
            for key, item in list(self.items[name].items()):
                state = repr((item, parts.get(key)))
                before, number, _ = self._revisions.get(
                    (name, key), ("", 0, 0)
                )
                if state != before:
                    self._revisions[name, key] = state, number + 1, now

    def _revised(self, name, item):
        if (name, item["id"]) not in self._revisions:
            return item
        _, number, updated_at = self._revisions[name, item["id"]]
        return {"revision_number": number, "updated_at": updated_at} | item

    def answer(self, method, path, query, body):
        if path == "/v3/auth/tokens":
            return 201, {"token": self._token()}
        if path.startswith("/v3/projects/"):
            if (key := path.rpartition("/")[2]) in self.projects:
                return 200, {"project": {"id": key}}
            message = f"Could not find project: {key}."
            return 404, {"error": {"code": 404, "message": message}}
        if path == "/servers/detail":
            listed = {"ACTIVE": self.servers}
            if "changes-since" in query:
                listed["DELETED"] = self.deleted_servers
            found = [
                {"id": key, "tenant_id": servers[key], "status": status}
                for status, servers in listed.items()
                for key in query["uuid"]
                if servers.get(key)
            ]
            return 200, {"servers": found}
        if path.startswith("/placement/allocations/"):
            owner = self.allocations.get(path.rpartition("/")[2])
            held = {
                "allocations": {uuidutils.generate_uuid(): {}},
                "project_id": owner,
            }
            return 200, held if owner else {"allocations": {}}
        name, _, key = path.removeprefix("/v2.0/").partition("/")
        name = name.replace("-", "_")
        if method == "POST":
            self.notify("port.create.start", body)
            if body["port"]["network_id"] not in self.items["networks"]:
                return 404, error("NetworkNotFound", "not found")
            return 201, {"port": self._create(body["port"])}
        if name == "network_ip_availabilities":
            return 200, {name: self._address_counts()}
        if "changed_since" in query and self.filter_validation:
            text = "['changed_since'] is invalid attribute for filtering"
            return 400, error("HTTPBadRequest", text)
        if not key:
            self.commit()
            return 200, self._page(name, query)
        if key not in self.items[name]:
            return 404, error(f"{name[:-1].title()}NotFound", "not found")
        if method == "DELETE":
            del self.items[name][key]
            return 204, None
        if method == "PUT":
            return self._update(self.items[name][key], body["port"])
        return 200, {name[:-1]: self.items[name][key]}

    def _address_counts(self):
        used = dict.fromkeys(self.items["networks"], 0)
        for port in self.items["ports"].values():
            if port["network_id"] in used:
                used[port["network_id"]] += len(port["fixed_ips"])
        return [{"network_id": x, "used_ips": used[x]} for x in used]

    def _is_routed(self, network_id):
        return self.items["networks"][network_id].get("l2_adjacency") is False

    def _update(self, port, fields):
        if (host := fields.get("binding:host_id")) is None:
            port |= fields
            return 200, {"port": port}
        if host and self._is_routed(port["network_id"]):
            if (subnet_id := self.segments.get(host)) is None:
                kind = "HostNotConnectedToAnySegment"
                return 409, error(kind, f"Host {host} is not connected")
            if any(x["subnet_id"] != subnet_id for x in port["fixed_ips"]):
                kind = "HostNotCompatibleWithFixedIps"
                return 409, error(kind, f"Host {host} is on another segment")
            if not (port["binding:host_id"] or port["fixed_ips"]):
                port["fixed_ips"] = self.address(subnet_id, 99)
        kind = "ovs" if host in self.reachable else "binding_failed"
        port |= fields | {"binding:vif_type": kind if host else "unbound"}
        return 200, {"port": port}

    def _token(self):
        placement = {"interface": "internal", "url": f"{self.url}/placement"}
        return {
            "methods": ["password"],
            "expires_at": "2999-01-01T00:00:00Z",
            "project": {"id": "service"},
            "catalog": [{"type": "placement", "endpoints": [placement]}],
            "roles": [{"id": role, "name": role} for role in self.roles],
        }

    def _create(self, fields):
        for fixed_ip in fields.get("fixed_ips", []):
            subnet_id = fixed_ip.setdefault("subnet_id", fields["network_id"])
            fixed_ip |= self.address(subnet_id, 99)[0] | fixed_ip
        if self._is_routed(fields["network_id"]) and "fixed_ips" not in fields:
            fields |= {"fixed_ips": [], "ip_allocation": "deferred"}
        unbound = {"binding:host_id": "", "binding:vif_type": "unbound"}
        return self.add_port(**{"project_id": "service"} | fields | unbound)

    def _subnets(self, network_id):
        subnets = self.items["subnets"].values()
        return [x["id"] for x in subnets if x["network_id"] == network_id]

    def _page(self, name, query):
        filters = query.keys() - {"fields", "limit", "marker", "changed_since"}
        found = [
            self._revised(name, item)
            for key, item in sorted(self.items[name].items())
            if key > query.get("marker", [""])[0]
            and all(item.get(each) in query[each] for each in filters)
        ]
        for since in query.get("changed_since", []):
            found = [x for x in found if x["updated_at"] >= since]
        if name == "networks":
            found = [x | {"subnets": self._subnets(x["id"])} for x in found]
        page = found[: int(query["limit"][0])]
        self.ports_listed += len(page) * (name == "ports")
        links = []
        if page != found:
            rest = parse.urlencode(query | {"marker": page[-1]["id"]}, True)
            links = [{"rel": "next", "href": f"{self.url}/?{rest}"}]
        return {name: page, f"{name}_links": links}


def error(kind, message):
    return {"NeutronError": {"type": kind, "message": message, "detail": ""}}


class _Handler(server.BaseHTTPRequestHandler):
    def respond(self):
        cloud = self.server.cloud
        url = parse.urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {self.path}"
        cloud.stall(request)
        with cloud.lock:
            cloud.requests.append(request)
            honest = cloud.answer(
                self.command,
                url.path,
                parse.parse_qs(url.query),
                json.loads(sent or "{}"),
            )
            status, body = cloud.tamper(request, honest)
            if not isinstance(body, bytes):
                body = b"" if body is None else json.dumps(body).encode()
        self.send_response_only(status)
        if cloud.date_lag is not None:
            date = self.date_time_string(cloud.clock() - cloud.date_lag)
            self.send_header("Date", date)
        self.send_header("X-Subject-Token", "token")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *arguments):
        pass
