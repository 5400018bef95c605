"""``channel create --from-catalog``, with a token that keystoneauth reads."""

from keystoneauth1 import access, fixture

from channelsvc.tests.unit.client import base

CREATE = "create cloud --from-catalog"


class FromCatalogTest(base.ApiTestCase):
    region_name = "one"

    def catalog(self, **urls):
        token = fixture.V3Token()
        token.set_project_scope()
        for service_type, url in urls.items():
            service = token.add_service(service_type)
            service.add_endpoint("public", url, region="one")
            service.add_endpoint("public", "https://far.example", region="two")
            service.add_endpoint(
                "internal", "https://in.example", region="one"
            )
        self.auth_ref = access.create(body=token)

    def offered(self):
        return {
            x.name: (x.protocol, x.hostnames, x.ports, x.backends[0].host)
            for x in self.admin.channels.list()
        }

    def test_one_host_is_one_channel(self):
        self.catalog(
            identity="https://API.example:5000/v3",
            compute="https://api.example/compute",
            image="https://api.example:443/image",
        )
        shown = self.json(f"{CREATE} --public --backend 192.0.2.1")
        self.assertEqual("public", shown["visibility"])
        self.assertEqual(
            {"cloud": ("tls", ["api.example"], [443, 5000], "192.0.2.1")},
            self.offered(),
        )

    def test_each_host_gets_a_channel_and_an_address_gets_none(self):
        self.catalog(
            identity="https://a.example",
            compute="http://b.example:8774",
            image="https://192.0.2.1",
        )
        status, output, errors = self.attempt(CREATE)
        self.assertEqual(0, status, errors)
        self.assertIn("Leaving out image", errors)
        a, b = "a.example", "b.example"
        self.assertEqual(
            {
                f"cloud-tls-{a}": ("tls", [a], [443], a),
                f"cloud-http-{b}": ("http", [b], [8774], b),
            },
            self.offered(),
        )
        for channel in self.admin.channels.list():
            self.assertIn(channel.id, output)

    def test_services_can_be_chosen(self):
        self.catalog(identity="https://a.example", compute="https://b.example")
        self.cli(f"{CREATE} --catalog-service identity")
        self.assertEqual(["a.example"], self.offered()["cloud"][1])

    def test_a_refusal_leaves_nothing_behind(self):
        self.fails(CREATE, "needs a Keystone token")
        self.catalog(
            identity="https://a.example", compute="https://z!.example"
        )
        self.fails(CREATE, "Cannot offer z!.example")
        self.fails(f"{CREATE} --port 1", "--port does not go with")
        self.fails(f"{CREATE} --catalog-service dns", "no public", "'dns'")
        self.fails(
            f"create x {base.WEB} --catalog-service a", "--from-catalog"
        )
        self.assertEqual({}, self.offered())
