"""Replays the API reference's samples. WRITE_SAMPLES=1 renews responses."""

import json
import os
import pathlib
import re

from channelsvc.api import routes
from channelsvc.api.schema import openapi
from channelsvc.tests import api

SAMPLES = pathlib.Path(__file__).parents[4] / "api-ref/source/samples"
IDS = {
    "binding_id": "b3f1c2d4-7a58-4e0b-9c16-2d8e5f7a9b01",
    "channel_id": "c6a0e9b2-41d7-4f35-8b2a-9e1d3c5f7a02",
    "host": "compute-1",
    "network_id": "7c1f0a52-5d0e-4f0b-9c55-0d6f5d1f8a01",
    "preset_name": "prometheus-remote-write",
    "project_id": "alice",
    "rule_id": "e82d4b6f-93c1-4a7e-b5d0-6f2a8c4e1d03",
    "server_id": "5d9e2a47-6b1c-4f83-a0d5-3c7e9b1f2a04",
    "tag": "monitoring",
}
IDS["opt_out_id"] = f"{IDS['network_id']}_{IDS['channel_id']}"
#: Operations whose samples are of the newest microversion.
NEWEST = (
    "bindings_reject",
    "bindings_approve",
    "caller_show",
    "connections_index",
    "agents_update",
)
STORY = """
    root_versions root_version root_health caller_show
    channels_create shares_add tags_replace tags_index channels_update
    channels_index channels_show
    bindings_create bindings_reject bindings_approve bindings_update
    bindings_index bindings_show diagnoses_show connections_index
    networks_index networks_show networks_show_channels
    networks_replace_channels
    rules_create rules_update rules_index rules_show
    quotas_update quotas_index quotas_defaults quotas_show
    agents_index agents_show agents_update presets_index presets_show
    opt_outs_index opt_outs_show opt_outs_delete opt_outs_create
    batches_create bindings_removal usage_index
    targets_of_server targets_index
"""
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, methods in openapi.document(routes.ROUTES)["paths"].items()
    for method, operation in methods.items()
}


def swapped(text, replacements):
    for old, new in replacements:
        text = text.replace(old, new)
    return text


class SamplesTest(api.ApiTestCase):
    def test_every_operation_with_a_body_has_samples(self):
        expected = set()
        for name, (_, _, operation) in OPERATIONS.items():
            if "requestBody" in operation:
                expected.add(f"{name}-request")
            if "204" not in operation["responses"]:
                expected.add(f"{name}-response")
        expected.remove("root_description-response")
        self.assertEqual(expected, {path.stem for path in SAMPLES.iterdir()})
        self.assertLessEqual(
            {name.partition("-")[0] for name in expected}, set(STORY.split())
        )

    def test_the_samples_are_what_the_service_answers(self):
        del self.api.inventory[self.red]
        self.api.read_network(self.red, 1)
        # From each value in the samples to this run's.
        self.real = {
            IDS["network_id"]: self.blue,
            "https://channel.example.com": self.url,
        }
        for name in STORY.split():
            if name == "opt_outs_index":
                self.opt_out()
            if name == "usage_index":
                channel = self.real[IDS["channel_id"]]
                self.record_usage(
                    "2026-01-15", "alice", channel, 12, 48213, 1920
                )
            if name == "targets_of_server":
                self.open_inbound_channel()
            document = self.replay(name)
            if name == "bindings_update":
                usage = {"connections": 12, "bytes_from_guests": 48213}
                self.report(
                    document["binding"],
                    IDS["host"],
                    usage=usage,
                    addresses=["169.254.169.254"],
                )

    def opt_out(self):
        self.HEADERS = api.LATEST
        self.rule(self.real[IDS["channel_id"]], network_ids=[self.blue])
        for rule in self.call("GET", "/rules"):
            optional = {"rule": {"mandatory": False}}
            self.call("PATCH", f"/rules/{rule['id']}", optional)
        self.call("PUT", f"/networks/{self.blue}/channels", {"channels": []})

    def open_inbound_channel(self):
        self.HEADERS = api.LATEST
        port = {
            "id": "0b9d6c3e-1f47-4a28-9e5b-7d2c4f6a8b05",
            "project_id": "alice",
            "instance_id": IDS["server_id"],
            "fixed_ips": ["10.0.0.10"],
        }
        self.network(id=self.blue, ports=[port])
        node = self.channel(9100, direction="inbound", backends=[])
        self.bind(node, self.blue)
        self.real[IDS["channel_id"]] = node

    def replay(self, name):
        method, path, _ = OPERATIONS[name]
        sample = SAMPLES / f"{name}-request.json"
        sent = sample.read_text() if sample.exists() else ""
        response = self.request(
            method,
            self.url + swapped(path.format(**IDS), self.real.items()),
            data=swapped(sent, self.real.items()),
            user="alice" if name == "bindings_create" else "admin",
            headers=api.LATEST if name in NEWEST else {},
        )
        self.assertTrue(response.ok, response.text)
        if response.status_code == 204:
            return None
        if response.status_code == 201:
            ((noun, made),) = response.json().items()
            if noun != "opt_out":  # Its id is made of two others.
                self.real[IDS[f"{noun}_id"]] = made["id"]
        text = swapped(response.text, map(reversed, self.real.items()))
        text = re.sub(r"[0-9-]{10}T[0-9:.]+Z", "2026-01-15T09:30:00Z", text)
        sample = SAMPLES / f"{name}-response.json"
        if os.environ.get("WRITE_SAMPLES"):
            sample.write_text(json.dumps(json.loads(text), indent=2) + "\n")
        self.assertEqual(
            json.loads(sample.read_text()), json.loads(text), name
        )
        return response.json()
