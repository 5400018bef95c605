"""Guests read the catalogue from a real service."""

import http.client
import json
import pathlib
import subprocess

import requests
import yaml

import channelsvc
from channelsvc.model.intent.binding import LINK_LOCAL_IPV4, LINK_LOCAL_IPV6
from channelsvc.relay.api.catalogue import PORT
from channelsvc.sandbox import waiting
from channelsvc.tests import end_to_end

USER_DATA = (
    pathlib.Path(channelsvc.__file__).parents[1]
    / "doc/source/user/files/hosts.yaml"
)


class CatalogueTest(end_to_end.EndToEndTestCase):
    VERSION = "1.2"

    def listed(self, guest, **options):
        connection = guest.http(PORT, **options)
        self.addCleanup(connection.close)
        connection.request("GET", "/channels")
        return json.load(connection.getresponse())["channels"]

    def boot(self, guest, hosts):
        """Run the manual's user data, on another file than /etc/hosts."""
        [script] = yaml.safe_load(USER_DATA.read_text())["bootcmd"]
        script = script.replace("/etc/hosts", str(hosts))
        subprocess.run(
            guest.command("sh", "-ec", script),
            check=True,
        )
        return hosts.read_text()

    def check_metrics(self, requests_made):
        def scraped():
            page = requests.get("http://127.0.0.1:9798/metrics", timeout=60)
            lines = (x.split() for x in page.text.splitlines())
            return {x[0]: float(x[1]) for x in lines if '"catalogue"' in x[0]}

        found = waiting.until(scraped, "the catalogue's metrics")
        labels = '{channel_id="catalogue",%s}'
        self.assertEqual(
            requests_made,
            found["channelsvc_sessions_total" + labels % 'transport="tcp"'],
        )
        for way in "from", "to":
            direction = labels % f'direction="{way}_guest"'
            self.assertGreater(found[f"channelsvc_bytes_total{direction}"], 0)

    def test_it_follows_bindings_and_yields_its_port(self):
        self.assertFalse(end_to_end.accepts(self.alice, PORT))
        web = self.web_channel(hostnames=["Web.example"], description='"é"')
        binding = self.bind(web, self.blue)
        self.bind(self.line_channel(), self.red)
        for host, url in (
            (LINK_LOCAL_IPV4, f"http://{LINK_LOCAL_IPV4}:8082/"),
            (LINK_LOCAL_IPV6, f"http://[{LINK_LOCAL_IPV6}]:8082/"),
        ):
            entry = {
                "name": "http-8082",
                "description": '"é"',
                "protocol": "http",
                "hostnames": ["web.example"],
                "endpoints": [url],
            }
            self.assertEqual([entry], self.listed(self.alice, host=host))
        [other] = self.listed(self.bob)
        self.assertEqual([f"tcp://{LINK_LOCAL_IPV4}:1688"], other["endpoints"])
        self.check_metrics(requests_made=3)

        hosts = pathlib.Path(self.temp_dir()) / "hosts"
        hosts.write_text("::1 localhost\n192.0.2.1 gone.example # channel\n")
        self.assertEqual(
            f"::1 localhost\n{LINK_LOCAL_IPV4} web.example # channel\n",
            self.boot(self.alice, hosts),
        )
        self.assertEqual("::1 localhost\n", self.boot(self.bob, hosts))

        self.edit(web, name="renamed")
        waiting.until(
            lambda: self.listed(self.alice)[0]["name"] == "renamed", "the name"
        )

        rival = self.bind(self.line_channel(PORT), self.blue)
        self.say(self.connect(self.alice, PORT))
        self.unbind(rival)

        def is_back():
            try:
                return self.listed(self.alice)
            except (OSError, http.client.HTTPException):
                return False

        waiting.until(is_back, "the catalogue")
        self.unbind(binding)
        self.await_refused(self.alice, PORT)
        self.assertEqual([other], self.listed(self.bob))

    def test_a_holder_is_served_beside_a_port_with_security_off(self):
        self.blue.add_guest("10.0.0.11")
        blue = self.blue.inventory()
        blue["ports"][1]["port_security_enabled"] = False
        blue["name"] = "unfiltered"
        self.service.write_inventory([blue])
        waiting.until(
            lambda: "unfiltered" in str(self.api("GET", "/networks")),
            "the new inventory",
        )
        self.bind(self.web_channel(8081, require="instance"), self.blue)
        holder = self.web_channel(require="instance", identity="holder")
        self.bind(holder, self.blue)

        self.assertEqual(403, self.get(self.alice, 8081)[0])
        self.assertEqual(
            self.alice.instance_id,
            self.seen_as(self.alice)["x-channel-instance-id"],
        )
        self.assertEqual(
            ["http-8082"], [each["name"] for each in self.listed(self.alice)]
        )
