"""The dashboard and the alerts, against what a real Prometheus scrapes."""

import json
import pathlib
import re
import typing

import requests
import yaml

import channelsvc
from channelsvc.relay.api.reasons import Reason
from channelsvc.sandbox import waiting
from channelsvc.tests import base, daemon, diagnosis
from channelsvc.tests.integration.guest_rpc import harness, system

ETC = pathlib.Path(channelsvc.__file__).parents[1] / "etc"
RULES = ETC / "prometheus" / "channelsvc-rules.yaml"
RULE_TESTS = ETC / "prometheus" / "channelsvc-rules-test.yaml"
DASHBOARD = ETC / "grafana" / "channelsvc.json"
PROMETHEUS = "127.0.0.1:19090"
VARIABLES = {"$__rate_interval": "1m", "$channel": ".*", "$host": ".*"}


def alerts():
    return yaml.safe_load(RULES.read_text())["groups"][0]["rules"]


class RulesTest(base.TestCase):
    def test_promtool_accepts_the_rules_and_their_tests(self):
        daemon.run("promtool", "check", "rules", "--lint-fatal", RULES)
        daemon.run("promtool", "test", "rules", RULE_TESTS)

    def test_each_alert_has_a_case_that_fires_and_one_that_does_not(self):
        self.assertEqual(
            {(x["alert"], fires) for x in alerts() for fires in (True, False)},
            {
                (case["alertname"], bool(case["exp_alerts"]))
                for test in yaml.safe_load(RULE_TESTS.read_text())["tests"]
                for case in test["alert_rule_test"]
            },
        )


class ScrapeTest(diagnosis.Diagnosing, system.SystemTestCase):
    """One service with every kind of channel, which is slow to set up."""

    @property
    def CONFIG(self):
        return (
            f"{super().CONFIG}[api]\nmetrics_port = 9799\n"
            "[proxy]\nport = 9796\nmetrics_port = 9794\n"
        )

    def start_prometheus(self):
        directory = pathlib.Path(self.temp_dir())
        ports = 9794, 9798, 9799
        targets = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
        config = {
            "global": {"scrape_interval": "3s", "scrape_timeout": "3s"},
            "scrape_configs": [{"job_name": "a", "static_configs": targets}],
        }
        command = [
            "prometheus",
            f"--config.file={self.write_file(yaml.safe_dump(config))}",
            f"--storage.tsdb.path={directory}/data",
            f"--web.listen-address={PROMETHEUS}",
        ]
        prometheus = daemon.Daemon("prometheus", command, directory)
        self.addCleanup(prometheus.stop)
        prometheus.start()

    def query(self, expression):
        for variable, value in VARIABLES.items():
            expression = expression.replace(variable, value)
        response = requests.get(
            f"http://{PROMETHEUS}/api/v1/query",
            {"query": expression},
            timeout=60,
        )
        self.assertNotEqual(400, response.status_code, response.text)
        response.raise_for_status()
        return [each["metric"] for each in response.json()["data"]["result"]]

    def make_traffic(self):
        allow = [{"methods": ["GET"]}]
        self.bind(self.web_channel(http={"allow": allow}), self.blue)
        self.seen_as(self.alice)
        refused = self.alice.http(8082)
        self.addCleanup(refused.close)
        refused.request("DELETE", "/")
        self.assertEqual(403, refused.getresponse().status)
        unanswered = self.web_channel(
            8083, backends=[{"host": "127.0.0.1", "port": 1}]
        )
        self.bind(unanswered, self.blue)
        self.assertEqual(503, self.get(self.alice, 8083)[0])

        discovery = requests.get(
            "http://127.0.0.1:9796/v1/channels/none/prometheus", timeout=60
        )
        self.assertEqual(401, discovery.status_code)

        self.bind(self.line_channel(), self.blue)
        self.say(self.connect(self.alice, 1688))
        stranger = self.blue.add_guest("10.0.0.11")
        self.assert_cut_off(self.connect(stranger, 1688))

        upward = f"{self.topic}-up"
        self.start_service(upward)
        channel = self.rpc_channel([5671], guest_casts={upward: ["note"]})
        binding = self.bind(channel, self.blue)
        guest = harness.RawGuest(self.connect(self.alice, 5671)).greet(False)
        for number, method in enumerate(["forbidden", "note"]):
            message = {"method": method, "args": {}}
            guest.send(
                "cast",
                id=str(number),
                topic=upward,
                context={},
                message=message,
            )
        guest.expect("sent")
        self.await_hop(binding, "backend_connection", "not_applicable")
        self.assertIsNone(self.diagnose(binding)["fault"])

    def assert_reads_real_series(self, expression):
        grouped = re.findall(r"by \((.*?)\)", expression)
        labels = set()
        for name, matchers in re.findall(
            r"(channelsvc_\w+)(?:{(.*?)})?", expression
        ):
            series = waiting.until(lambda n=name: self.query(n), name, 60)
            labels |= {label for each in series for label in each}
            for label, values in re.findall(r'(\w+)[=!~]+"(.*?)"', matchers):
                known = {each[label] for each in series}
                if label == "reason":
                    known |= set(typing.get_args(Reason))
                elif label == "kind":
                    known.add("retry")
                if not re.search(r"[$.]", values):
                    self.assertLessEqual(set(values.split("|")), known)
        self.assertLessEqual(set(re.findall(r"\w+", str(grouped))), labels)

    def test_every_query_reads_metrics_and_labels_that_exist(self):
        self.start_prometheus()
        self.make_traffic()
        dashboard = json.loads(DASHBOARD.read_text())
        for panel in dashboard["panels"]:
            for target in panel.get("targets", ()):
                expression = target["expr"]
                self.assert_reads_real_series(expression)
                (first, *_) = waiting.until(
                    lambda e=expression: self.query(e), expression, 60
                )
                for label in re.findall("{{(.*?)}}", target["legendFormat"]):
                    self.assertIn(label, first)
        for variable in dashboard["templating"]["list"][1:]:
            name, label = re.findall(r"\w+", variable["query"])[1:]
            self.assertIn(label, self.query(name)[0])
        for alert in alerts():
            self.assert_reads_real_series(alert["expr"])
        by_name = {each["alert"]: each["expr"] for each in alerts()}
        self.assertEqual([], self.query(by_name["ChannelDataPlaneDown"]))
        self.assertEqual([], self.query(by_name["ChannelMetricsMissing"]))
        self.assertEqual(
            1, len(self.query(by_name["ChannelHttpBackendsDown"]))
        )
