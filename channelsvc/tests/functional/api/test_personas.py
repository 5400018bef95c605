"""Every route against every persona."""

import sqlite3

import sqlalchemy as sa

from channelsvc.api import routes
from channelsvc.tests import api

# All objects are alice's, and her channel is private. A stranger has only a
# role that the service does not know.
PERSONAS = (
    "admin",
    "alice-manager",
    "alice-member",
    "alice-reader",
    "alice-stranger",
    "bob-manager",
    "bob-member",
    "bob-reader",
    "no-such-token",
)
OK = None
EVERYONE = (OK, OK, OK, OK, OK, OK, OK, OK, OK)
LIST = (OK, OK, OK, OK, 403, OK, OK, OK, 401)
READ = (OK, OK, OK, OK, 404, 404, 404, 404, 401)
WRITE = (OK, OK, OK, 403, 404, 404, 404, 404, 401)
DELEGATES = (OK, OK, OK, 403, 403, 403, 403, 403, 401)
ADMIN = (OK, 403, 403, 403, 403, 403, 403, 403, 401)
ADMIN_SEES = (OK, 404, 404, 404, 404, 404, 404, 404, 401)
ADMIN_SETS = (OK, 403, 403, 403, 404, 404, 404, 404, 401)

CHANNEL = "/v1/channels/{channel_id}"
BINDING = "/v1/bindings/{binding_id}"
TABLE = {
    "GET /": EVERYONE,
    "GET /v1": EVERYONE,
    "GET /v1/openapi.json": EVERYONE,
    "GET /healthcheck": EVERYONE,
    "GET /v1/channels": LIST,
    "POST /v1/channels": DELEGATES,
    f"GET {CHANNEL}": READ,
    f"PATCH {CHANNEL}": WRITE,
    f"DELETE {CHANNEL}": WRITE,
    f"PUT {CHANNEL}/projects/{{project_id}}": WRITE,
    f"DELETE {CHANNEL}/projects/{{project_id}}": WRITE,
    f"GET {CHANNEL}/tags": READ,
    f"PUT {CHANNEL}/tags": WRITE,
    f"DELETE {CHANNEL}/tags": WRITE,
    f"GET {CHANNEL}/tags/{{tag}}": READ,
    f"PUT {CHANNEL}/tags/{{tag}}": WRITE,
    f"DELETE {CHANNEL}/tags/{{tag}}": WRITE,
    f"GET {CHANNEL}/targets": READ,
    f"GET {CHANNEL}/connections": READ,
    "GET /v1/servers/{server_id}/ports": LIST,
    "GET /v1/bindings": LIST,
    "POST /v1/bindings": WRITE,
    f"GET {BINDING}": READ,
    f"PATCH {BINDING}": WRITE,
    f"DELETE {BINDING}": WRITE,
    f"POST {BINDING}/approve": WRITE,
    f"POST {BINDING}/reject": WRITE,
    f"GET {BINDING}/diagnosis": READ,
    "GET /v1/removals/{binding_id}": LIST,
    "GET /v1/caller": LIST,
    "POST /v1/batches": (OK, OK, OK, 403, 403, 404, 404, 404, 401),
    "GET /v1/presets": LIST,
    "GET /v1/presets/{preset_name}": LIST,
    "GET /v1/networks": LIST,
    "GET /v1/networks/{network_id}": READ,
    "GET /v1/networks/{network_id}/channels": READ,
    "PUT /v1/networks/{network_id}/channels": WRITE,
    "GET /v1/rules": ADMIN,
    "POST /v1/rules": ADMIN,
    "GET /v1/rules/{rule_id}": ADMIN_SEES,
    "PATCH /v1/rules/{rule_id}": ADMIN_SEES,
    "DELETE /v1/rules/{rule_id}": ADMIN_SEES,
    "GET /v1/opt_outs": LIST,
    "POST /v1/opt_outs": WRITE,
    "GET /v1/opt_outs/{opt_out_id}": READ,
    "DELETE /v1/opt_outs/{opt_out_id}": WRITE,
    "GET /v1/quotas": ADMIN,
    "GET /v1/quotas/defaults": LIST,
    "GET /v1/quotas/{project_id}": READ,
    "PATCH /v1/quotas/{project_id}": ADMIN_SETS,
    "DELETE /v1/quotas/{project_id}": ADMIN_SETS,
    "GET /v1/usage": LIST,
    "GET /v1/agents": ADMIN,
    "GET /v1/agents/{host}": ADMIN_SEES,
    "PATCH /v1/agents/{host}": ADMIN_SEES,
    "DELETE /v1/agents/{host}": ADMIN_SEES,
}


class PersonaTest(api.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.set_quota("alice", backend_cidrs=["192.0.2.0/24"])
        self.own = channel = self.channel(user="alice", tags=["old"])
        self.call("PUT", f"/channels/{channel}/projects/alice")
        self.edit(channel, visibility="private")
        binding = self.bind(channel, self.blue)
        self.report(binding)
        selector = {"project_ids": ["alice"], "enabled": False}
        declined = self.network()
        rule = self.rule(channel, network_ids=[declined])
        self.call("PUT", f"/networks/{declined}/channels", {"channels": []})
        self.call("DELETE", f"/rules/{rule['id']}")
        server = api.new_id()
        port = {"id": api.new_id(), "project_id": "alice"}
        self.network(ports=[port | {"instance_id": server}])
        self.ids = {
            "opt_out_id": f"{declined}_{channel}",
            "binding_id": binding["id"],
            "channel_id": channel,
            "host": "node1",
            "network_id": self.blue,
            "preset_name": "dns",
            "project_id": "alice",
            "rule_id": self.rule(channel, **selector)["id"],
            "server_id": server,
            "tag": "old",
        }
        unbind = {"method": "DELETE", "path": f"/v1/bindings/{binding['id']}"}
        self.bodies = {
            "POST /v1/channels": api.channel_body(),
            f"PATCH {CHANNEL}": {"channel": {"name": "new"}},
            f"PUT {CHANNEL}/tags": {"tags": ["new"]},
            "POST /v1/bindings": self.binding_body(channel, self.network()),
            f"PATCH {BINDING}": {"binding": {"port_ids": [api.new_id()]}},
            "PUT /v1/networks/{network_id}/channels": {"channels": []},
            "POST /v1/opt_outs": {
                "opt_out": {"channel_id": channel, "network_id": self.blue}
            },
            "POST /v1/batches": {"batch": {"requests": [unbind]}},
            "POST /v1/rules": {"rule": {"channel_id": channel} | selector},
            "PATCH /v1/rules/{rule_id}": {"rule": {"name": "new"}},
            "PATCH /v1/quotas/{project_id}": {"quota": {"channels": 3}},
            "PATCH /v1/agents/{host}": {"agent": {"drain": False}},
        }
        self.live = sqlite3.connect(self.api.directory / "channelsvc.db")
        self.saved = sqlite3.connect(":memory:")
        self.addCleanup(self.live.close)
        self.addCleanup(self.saved.close)
        self.live.backup(self.saved)

    def send(self, route, user):
        path = route.path.format(**self.ids)
        name = f"{route.method} {route.path}"
        if name == f"DELETE {CHANNEL}":
            path += "?cascade=true"
        body = self.bodies.get(name)
        headers = {"OpenStack-API-Version": f"channel {route.since}"}
        return self.request(
            route.method, self.url + path, body, user, headers=headers
        )

    def test_the_table_has_every_route(self):
        self.assertEqual(
            {f"{route.method} {route.path}" for route in routes.ROUTES},
            set(TABLE),
        )

    def test_each_persona_gets_its_status(self):
        before = self.live.serialize()
        for route in routes.ROUTES:
            expected = TABLE[f"{route.method} {route.path}"]
            for user, status in zip(PERSONAS, expected, strict=True):
                response = self.send(route, user)
                what = f"{user}: {route.method} {route.path}: {response.text}"
                self.assertEqual(
                    status or route.status, response.status_code, what
                )
                if status or route.method == "GET":
                    self.assertTrue(before == self.live.serialize(), what)
                else:
                    self.saved.backup(self.live)
                    before = self.live.serialize()

    def test_a_refused_caller_takes_no_lock(self):
        statements = []
        sa.event.listen(
            self.api.database.engine,
            "before_cursor_execute",
            lambda _, __, statement, *___: statements.append(statement),
        )
        # With Neutron, a bind also has the conductor store the network anew.
        self.api.conf.set_override("driver", "neutron", "inventory")
        for route in routes.ROUTES:
            expected = TABLE[f"{route.method} {route.path}"]
            for user, status in zip(PERSONAS, expected, strict=True):
                if status and route.method != "GET":
                    self.assertEqual(
                        status, self.send(route, user).status_code
                    )
                    self.assertEqual(
                        [],
                        [
                            each
                            for each in statements
                            if each != "BEGIN" and each[:6] != "SELECT"
                        ],
                        f"{user}: {route.method} {route.path}",
                    )
        self.edit(self.own, name="new")
        self.assertIn("UPDATE intent_lock", "".join(statements))

    def test_another_project_lists_nothing_of_hers(self):
        for path in "/channels", "/bindings", "/networks":
            for query in "", "?project_id=alice":
                response = self.request("GET", path + query, user="bob")
                self.assertEqual(200, response.status_code)
                self.assertNotIn("alice", response.text)
                self.assertIn("alice", self.request("GET", path + query).text)

    def test_a_project_that_uses_a_channel_cannot_change_it(self):
        self.edit(self.own, visibility="public")
        for route in routes.ROUTES:
            if route.path.startswith(CHANNEL):
                for_owner = route.path.endswith("/connections")
                self.assertEqual(
                    route.status
                    if route.method == "GET" and not for_owner
                    else 403,
                    self.send(route, "bob-manager").status_code,
                    route.path,
                )

    def test_a_channels_owner_decides_but_does_not_edit(self):
        self.edit(self.own, visibility="public")
        self.ids["binding_id"] = self.bind(self.own, self.red, "bob")["id"]
        for route in routes.ROUTES:
            if route.path.startswith(BINDING):
                self.assertEqual(
                    200 if route.method in ("GET", "POST") else 403,
                    self.send(route, "alice").status_code,
                    route.path,
                )
