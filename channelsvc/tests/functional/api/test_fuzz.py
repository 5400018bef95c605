"""Seeded, generated requests: none may fail the service or its schema."""

import json
import re
import urllib.parse

import hypothesis
from hypothesis import strategies as st
import schemathesis
from schemathesis import checks
from schemathesis.specs.openapi import checks as conformance

from channelsvc.api import routes
from channelsvc.api.schema import openapi
from channelsvc.api.schema.views import ChannelCreate
from channelsvc.model.intent.http import HttpSettings
from channelsvc.tests import api

CHECKS = [
    checks.not_a_server_error,
    conformance.content_type_conformance,
    conformance.response_schema_conformance,
    conformance.status_code_conformance,
]


def seeded(examples):
    return hypothesis.settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )


TEXT = st.text(st.characters(exclude_categories=()), max_size=12)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=4,
)


class FuzzTest(api.ApiTestCase):
    TIMEOUT = 600

    def test_schemathesis_on_every_operation(self):
        document = self.request("GET", "/openapi.json").json()
        schema = schemathesis.openapi.from_dict(document)
        schema.validate()
        outcomes = set()
        for port, result in enumerate(schema.get_all_operations(), 1000):
            # Real objects, so that requests get further than a 404.
            channel = self.channel(port, protocol="http", tags=["tag"])
            binding = self.bind(channel, self.blue, "admin")
            self.report(binding)
            real = {
                "binding_id": binding["id"],
                "channel_id": channel,
                "host": "node1",
                "network_id": self.blue,
                "rule_id": self.rule(channel, project_ids=["bob"])["id"],
            }
            for mode in schemathesis.GenerationMode:
                self.exercise(result.ok(), mode, real, outcomes)
            self.request("DELETE", f"/channels/{channel}?cascade=true")
        self.assertLessEqual({200, 204, 400, 404}, outcomes)

    def exercise(self, operation, mode, real, outcomes):
        @seeded(15 if operation.method in ("post", "patch") else 4)
        @hypothesis.given(operation.as_strategy(mode), st.integers(0, 3))
        def run(case, choice):
            for name in case.path_parameters or ():
                if choice and name in real:
                    case.path_parameters[name] = real[name]
            response = case.call(
                self.url, self.session, headers={"X-Auth-Token": "admin"}
            )
            outcomes.add(response.status_code)
            case.validate_response(response, checks=CHECKS)

        try:
            run()
        except hypothesis.errors.Unsatisfiable:
            # An operation with no input has no wrong input.
            self.assertFalse(operation.path_parameters or operation.body)

    def test_any_value_in_any_field_is_stored_or_refused_whole(self):
        path = f"/channels/{self.channel(protocol='http')}"
        fields = st.sampled_from(sorted(ChannelCreate.model_fields))
        inner = st.sampled_from(sorted(HttpSettings.model_fields))
        patches = st.dictionaries(fields, JSON, min_size=1, max_size=1)
        nested = st.dictionaries(inner, JSON, min_size=1, max_size=1)
        outcomes = set()

        @seeded(200)
        @hypothesis.given(patches | nested.map(lambda http: {"http": http}))
        def run(patch):
            before = self.request("GET", path).text
            response = self.request(
                "PATCH", path, data=json.dumps({"channel": patch})
            )
            outcomes.add(response.status_code)
            self.assertEqual(
                response.text if response.ok else before,
                self.request("GET", path).text,
            )

        run()
        self.assertLessEqual({200, 400}, outcomes)
        self.assertLess(max(outcomes), 500)

    def test_any_bytes_in_the_path_query_or_body(self):
        paths = st.sampled_from(
            sorted(openapi.document(routes.ROUTES)["paths"])
        )
        methods = st.sampled_from(["GET", "POST", "PUT", "PATCH", "DELETE"])
        keys = st.sampled_from(["marker", "sort", "name", "tags", "limit"])

        @seeded(200)
        @hypothesis.given(methods, paths, st.binary(), keys, st.booleans())
        def run(method, path, data, key, in_query):
            escaped = urllib.parse.quote(data, "")
            url = self.url + re.sub("{.*?}", escaped, path)
            url += f"?{key}={escaped}" if in_query else ""
            response = self.request(method, url, data=data)
            self.assertLess(response.status_code, 500, url)
            if not response.ok:
                self.assertIn("errors", response.json())

        run()
