"""Several changes in one transaction."""

import contextlib

import fixtures

from channelsvc.api.schema import limits
from channelsvc.tests import api


def request(method, path, **body):
    return {"method": method, "path": f"/v1/{path}", "body": body}


class BatchTest(api.ApiTestCase):
    HEADERS = api.LATEST

    def send(self, *requests, user="admin", **options):
        body = {"batch": {"requests": requests, **options}}
        return self.request("POST", "/batches", body, user)

    def refusal(self, *requests, **options):
        errors = self.send(*requests, **options).json()["errors"]
        return [(each["code"], each["detail"]) for each in errors]

    def offer_and_bind(self, **fields):
        return [
            request(
                "POST", "channels", **api.channel_body()["channel"] | fields
            ),
            request("PUT", "channels/$0/projects/alice"),
            request("POST", "bindings", channel_id="$0", network_id=self.blue),
        ]

    def test_validating_answers_alike_and_leaves_nothing(self):
        for validate_only, count in (True, 0), (False, 1):
            answer = self.send(
                *self.offer_and_bind(), validate_only=validate_only
            )
            channel, share, binding = answer.json()["batch"]["results"]
            self.assertEqual(
                channel["body"]["id"], binding["body"]["channel_id"]
            )
            self.assertEqual((True, None), (share["changed"], share["body"]))
            self.assertEqual(count, len(self.call("GET", "/channels")))
            self.assertEqual(count, len(self.call("GET", "/bindings")))

    def test_a_late_refusal_undoes_the_rest(self):
        steps = self.offer_and_bind()
        ((code, detail),) = self.refusal(*steps, steps[-1])
        self.assertEqual("channel.already_bound", code)
        self.assertTrue(detail.startswith("requests[3]: "), detail)
        self.assertEqual([], self.call("GET", "/channels"))

    def test_every_request_that_is_ill_formed_is_reported(self):
        found = self.refusal(
            *self.offer_and_bind(ports=[0]),
            request("DELETE", "channels/$1"),
            request("POST", "batches"),
            request("DELETE", "agents/node1"),
            request("DELETE", "rules/nope"),
            request("DELETE", "channels/$0") | {"query": {"force": True}},
            request("DELETE", "channels/$0") | {"unless_bound": True},
        )
        self.assertEqual(
            [
                "0]: ports[0]",
                "3]: channel_id",
                "4]: path",
                "5]: path",
                "6]: rule_id",
                "7]: force",
                "8]: unless_bound",
            ],
            [": ".join(x[9:].split(": ")[:2]) for _, x in found],
        )

    def test_each_request_needs_its_own_right(self):
        bind = request(
            "POST", "bindings", channel_id=self.channel(), network_id=self.blue
        )
        raise_quota = request("PATCH", "quotas/alice", channels=9)
        ((code, _),) = self.refusal(bind, raise_quota, user="alice")
        self.assertEqual("channel.forbidden", code)
        self.assertEqual([], self.call("GET", "/bindings"))
        many = [bind] * (limits.BATCH_OF_A_TENANT + 1)
        self.assertIn("only an admin", self.refusal(*many, user="alice")[0][1])

    def test_a_tenant_holds_up_others_only_so_long(self):
        self.useFixture(
            fixtures.MockPatchObject(limits, "TENANT_BATCH_SECONDS", -1)
        )
        first, second = (
            request(
                "POST",
                "bindings",
                channel_id=self.channel(ports=[port]),
                network_id=self.blue,
            )
            for port in (1, 2)
        )
        ((code, detail),) = self.refusal(first, second, user="alice")
        self.assertEqual("channel.too_large", code)
        self.assertTrue(detail.startswith("requests[1]: "), detail)
        self.assertEqual([], self.call("GET", "/bindings"))
        self.send(first, user="alice")
        self.send(second, request("PATCH", "quotas/alice", channels=9))
        self.assertEqual(2, len(self.call("GET", "/bindings")))

    def test_a_tenant_waits_for_its_turn_only_so_long(self):
        bind = request(
            "POST", "bindings", channel_id=self.channel(), network_id=self.blue
        )
        self.patch(limits, "TENANT_BATCH_WAIT", 0)
        with self.api.resources.tenant_batch:
            answer = self.send(bind, user="alice")
            self.assertEqual(503, answer.status_code)
            self.assertIn("Retry-After", answer.headers)
            self.assertEqual(200, self.send(bind).status_code)

    def test_a_tenant_finds_no_room_behind_its_own_batches(self):
        change = request("DELETE", f"channels/{self.channel()}")
        with (
            self.api.resources.tenant_batch,
            contextlib.ExitStack() as waiting,
        ):
            for _ in range(self.api.conf.api.threads // 4):
                waiting.enter_context(
                    self.api.resources.batch_queue.acquire("alice")
                )
            ((_, detail),) = self.refusal(change, user="alice")
        self.assertIn("too many batches", detail)

    def test_a_condition_is_never_ignored_and_tells_strangers_nothing(self):
        path = f"channels/{self.channel()}"
        for step, user, code in (
            (request("DELETE", path) | {"revision": 9}, "admin", "stale"),
            (request("DELETE", path) | {"revision": 9}, "bob", "forbidden"),
            (
                request("DELETE", "quotas/a") | {"revision": 1},
                "admin",
                "invalid",
            ),
            (
                request("PATCH", path) | {"only_bindings": []},
                "admin",
                "invalid",
            ),
        ):
            ((given, _),) = self.refusal(step, user=user)
            self.assertEqual(f"channel.{code}", given)

    def test_it_tells_which_secrets_differ_and_shows_none(self):
        path = "channels/" + self.channel(
            protocol="http", signing_secret="one"
        )
        for secret, differing in ("one", []), ("hunter2", ["signing_secret"]):
            answer = self.send(
                request("PATCH", path, signing_secret=secret),
                validate_only=True,
            )
            (result,) = answer.json()["batch"]["results"]
            self.assertEqual(
                (bool(differing), differing),
                (result["changed"], result["changed_secrets"]),
            )
            self.assertNotIn("hunter2", answer.text)
