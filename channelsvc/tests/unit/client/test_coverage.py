"""Fails when the API grows something that the client or the CLI lacks."""

import json
import typing
import urllib.parse

import pydantic

from channelclient import fields, resources
from channelsvc.api import routes
from channelsvc.api.schema import views
from channelsvc.api.schema.connections import ConnectionList
from channelsvc.model.diagnosis import Diagnosis
from channelsvc.model.intent.opt_out import OptOut
from channelsvc.model.intent.preset import Preset
from channelsvc.model.observed.network import Port, Subnet
from channelsvc.model.usage import DailyUsage
from channelsvc.tests import certificates
from channelsvc.tests.unit.client import base
from channelsvc.tests.unit.conductor.base import network, new_id

# The API takes these in a PATCH only if they are unchanged.
FIXED = {"protocol", "channel_id", "direction", "callers"}


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(
        annotation, pydantic.BaseModel
    ):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


def paths_of(model):
    """Return the dotted path of each field of a model, at any depth."""
    paths = set()
    for name, field in model.model_fields.items():
        if not field.exclude:
            paths.add(field.alias or name)
            for inner in models_in(field.annotation):
                paths |= {f"{name}.{path}" for path in paths_of(inner)}
    return paths


def paths_in(value):
    if isinstance(value, list):
        return {path for item in value for path in paths_in(item)}
    if not isinstance(value, dict):
        return set()
    return set(value) | {
        f"{name}.{path}" for name in value for path in paths_in(value[name])
    }


def route_of(request):
    path = urllib.parse.urlsplit(request.url).path
    return routes.at(path)[request.method]


class CoverageTest(base.ApiTestCase):
    def use_every_flag(self):
        authority = certificates.Authority()
        identity = authority.issue("client")
        file = self.write_file
        http = (
            "--port 1 --backend a:1,weight=2,backup,drain --balance source "
            "--require port --source-address stable --idle-timeout 1h "
            "--identity holder "
            "--connections-per-guest 1 --connections-per-network 2 "
            "--rate-per-guest 3 --bytes-per-second-per-guest 1M "
            "--health-check http --health-check-path /up "
            f"--health-check-interval 5 --header-file {file('A: b')} "
            "--allow 'GET =/v1' --host-header a --max-body 1K --websocket "
            "--no-nova-metadata "
            "--keep-alive-after-body --tls-server-name a "
            f"--tls-ca-certificate {file(authority.certificate)} "
            f"--tls-client-certificate {file(identity.certificate)} "
            f"--tls-client-key {file(identity.key)} "
            f"--certificate {file(identity.certificate)} "
            f"--private-key {file(identity.key)} "
            "--backend-protocol http/1.1 "
            f"--signing-secret-file {file('hunter2')} --no-proxy-protocol "
            "--description d --public --approval manual --enable --tag t "
            "--no-delegated --hostname a.example "
            "--proxy-tlvs"
        )
        rpc = (
            "--rpc-bus b --rpc-exchange e --rpc-topic g.{alias} --rpc-cast a "
            "--rpc-call b --rpc-guest-cast t=c --rpc-context-key k "
            "--rpc-guest-context-key g --rpc-guest-call t=d "
            "--rpc-pin d:host={alias}"
        )
        rule = (
            "--name r --description d --project alice --network-tag prod "
            "--network red --no-all-networks --mandatory --enable "
            "--mode auto"
        )
        subnet = Subnet(id=new_id(), cidr="10.0.0.0/24")
        server, port = new_id(), new_id()
        ports = [Port(id=port, project_id="alice", instance_id=server)]
        self.put(network("green", subnets=[subnet], ports=ports))
        own = Port(
            id=new_id(),
            project_id="admin",
            instance_id=new_id(),
            fixed_ips=["10.0.0.6"],
        )
        self.put(network("grey", project_id="admin", ports=[own]))
        vm = f"--backend-server {own.instance_id}"
        self.report()
        web = self.json(f"create web --protocol http --project admin {http}")
        self.assertNotIn("hunter2", str(web))
        self.assertEqual(
            identity.certificate, web["http"]["tls"]["client_certificate"]
        )
        for line in (
            f"set web --name web {http}",
            f"create db --protocol tcp --port 2 {vm}",
            f"set db {vm}:3",
            "create ssh --inbound --callers guest_project --port 22 --or-show",
            f"target list ssh --project a --limit 1 --marker {port}",
            f"connection list db --project a --network red --server {server} "
            "--backend a:1 --limit 1",
            f"create guest --protocol rpc {rpc}",
            f"set guest {rpc}",
            "add project guest bob",
            "remove project guest bob",
            f"bind guest --server {server} --alias a --link UNIX",
            f"bind web green --subnet {subnet.id} --ip-address 10.0.0.5 "
            f"--port {port}",
            "binding set web green --no-port",
            "binding reject web green --reason why --revision 2",
            "binding approve web green --revision 3",
            "binding set web green --mode link_local",
            f"binding set web green --subnet {subnet.id} "
            "--ip-address 10.0.0.6",
            f"unbind guest --server {server} --wait",
            "rule create guest --name s --project admin --servers --link unix "
            "--alias-key id",
            "rule set s --servers --link pipe --alias-key other",
            "rule delete s",
            f"rule create web {rule}",
            f"rule set r {rule}",
            "rule set r --no-mandatory",
            "unbind web blue",
            "network set green --no-channel",
            f"network show {self.red.id}",
            "quota set bob --channels 1 --bindings 1 --backend-cidr ::/0",
            "quota set bob --port-backends",
            "quota show --default",
            "agent show node1",
            "agent set node1 --no-drain",
            "preset list",
            "preset show dns",
        ):
            self.cli(line)
        self.cli("network list --read-only")
        self.cli(
            "usage list --project a --channel web --since 2026-01-01 "
            "--until 2026-01-31 --newest-first --limit 1"
        )
        self.admin.usage.page(marker=f"2026-01-01_{web['id']}_a")
        for guest in f"--server {server}", f"--port {port}":
            self.assertEqual(1, self.attempt(f"diagnose web red {guest}")[0])
        opt_out = self.admin.opt_outs.get(f"{self.blue.id}_{web['id']}").id
        tags = "--tags a --any-tags a --not-tags a --not-any-tags a"
        for line, marker in {
            f"list --name a --project a --protocol tcp --public --enable "
            f"{tags} --sort id": web["id"],
            f"binding list --channel web --network red --server {server} "
            "--rule r --project a --mode port --decision pending --sort id "
            "--no-read-only --host a": (next(self.admin.bindings.list()).id),
            f"network list --name a --project a --share --internal {tags} "
            "--sort id": self.red.id,
            "rule list --name r --channel web --mandatory --enable "
            "--sort id": self.admin.rules.find("r").id,
            "optout list --channel web --network blue --project a "
            "--sort channel_name": opt_out,
            "quota list --sort project_id": "bob",
            "agent list --host a --alive --gateway --sort host": "node1",
        }.items():
            self.cli(f"{line} --search a --limit 1 --marker {marker}")
        for line in (
            "optout delete web blue",
            "optout create web blue",
            f"apply {file('quotas: [{project: bob, channels: 2}]')}",
            "rule delete r",
            "quota delete bob",
            "agent delete node1",
            "delete web guest --cascade",
        ):
            self.cli(line)
        self.open_on(self.red, self.offer(project_id="bob", ports=[7]))
        nothing = file("{project: bob, channels: [], bindings: []}")
        self.assertEqual(
            0, self.attempt(f"apply {nothing} --prune --force")[0]
        )

    def use_the_tag_routes(self):
        """The CLI sets tags as a field, along with its other changes."""
        channels, web = self.admin.channels, self.offer().id
        channels.set_tags(web, ["a", "b"])
        channels.add_tag(web, "c d")
        channels.remove_tag(web, "a")
        self.assertEqual(["b", "c d"], channels.tags(web))
        self.assertTrue(channels.has_tag(web, "b"))
        channels.clear_tags(web)
        self.assertFalse(channels.has_tag(web, "b"))

    def test_every_route_field_and_filter_can_be_used(self):
        self.use_every_flag()
        sent = {route: set() for route in routes.ROUTES}
        for request in self.requests:
            route = route_of(request)
            query = urllib.parse.urlsplit(request.url).query
            sent[route] |= urllib.parse.parse_qs(query).keys()
            if route.request:
                body = json.loads(request.body or "{}")
                sent[route] |= paths_in(body.get(route.request.key, body))
        lacking = []
        for route, used in sent.items():
            wanted = paths_of(route.query) if route.query else set()
            if route.request and not route.path.endswith("/tags"):
                wanted |= paths_of(route.request.model)
            if route.method == "PATCH":
                wanted -= FIXED
            lacking += [(route.method, route.path, w) for w in wanted - used]
        self.assertEqual([], lacking)

        self.use_the_tag_routes()
        self.assertEqual("1.0", self.admin.version().min_version)
        unused = set(routes.ROUTES) - set(map(route_of, self.requests))
        self.assertEqual(
            {"/", "/healthcheck", "/v1/openapi.json"},
            {route.path for route in unused},
        )

    def test_keyword_arguments_are_the_writable_fields(self):
        for method, path, keywords in (
            ("POST", "/v1/channels", fields.NewChannel),
            ("PATCH", "/v1/channels/x", fields.ChannelChanges),
            ("POST", "/v1/bindings", fields.NewBinding),
            ("PATCH", "/v1/bindings/x", fields.BindingChanges),
            ("POST", "/v1/rules", fields.NewRule),
            ("PATCH", "/v1/rules/x", fields.RuleChanges),
            ("PATCH", "/v1/quotas/x", fields.QuotaChanges),
        ):
            writable = set(routes.at(path)[method].request.model.model_fields)
            writable -= FIXED if method == "PATCH" else set()
            self.assertEqual(writable, set(keywords.__annotations__))

    def test_attributes_are_the_readable_fields(self):
        for view, resource in {
            views.OwnedChannel: resources.Channel,
            views.BindingView: resources.Binding,
            views.NetworkView: resources.Network,
            OptOut: resources.OptOut,
            views.RuleView: resources.Rule,
            views.QuotaView: resources.Quota,
            views.AgentView: resources.Agent,
            views.TargetView: resources.Target,
            views.Removal: resources.Removal,
            views.Caller: resources.Caller,
            ConnectionList: resources.ConnectionList,
            Diagnosis: resources.Diagnosis,
            Preset: resources.Preset,
            DailyUsage: resources.DailyUsage,
        }.items():
            self.assertEqual(paths_of(view), paths_of(resource))
