"""No text from the API can alter the configuration or be expanded by it."""

import string
import urllib.parse

import hypothesis
from hypothesis import strategies as st

from channelclient import signature
from channelsvc.model.intent import http
from channelsvc.tests.functional.haproxy import base

TRAPS = [
    *"\"'\\$%#{}()[],; |&!",
    *("%[src]", "%ci", "${HOME}", "$PATH", "\\x41", "\\n", "%%", "  ", " if "),
    *("\u00e9", "\U0001f600", "\u00a0", "{ip}", ".endif", "-f"),
]
TEXT = st.lists(
    st.sampled_from(TRAPS)
    | st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"]),
    max_size=12,
).map("".join)
TOKEN = st.sampled_from(["if", "unless", "-f", "-m", "--", "||", "!"]) | (
    st.text("!#$%&'*+.^_`|~-abZ019", min_size=1, max_size=8)
)
PROJECT = st.text(string.punctuation.replace("|", "") + "a", min_size=1).map(
    lambda text: text[:64]
)
CASE = st.fixed_dictionaries(
    {
        "headers": st.lists(
            st.tuples(TOKEN, TEXT),
            max_size=4,
            unique_by=lambda pair: http.fold_header(pair[0]),
        ).map(dict),
        "secret": TEXT.filter(bool),
        "method": TOKEN,
        "segment": TEXT.map(lambda text: f"a{text.replace('/', '')}z").filter(
            lambda text: ".." not in text
        ),
        "project_id": PROJECT,
    }
)


def as_template(text):
    return text.replace("{", "{{").replace("}", "}}")


class TextTest(base.HAProxyTestCase):
    def test_odd_text_arrives_as_typed(self):
        backend = self.backend()
        self.start()

        def channel(case, channel_id):
            headers = {n: as_template(v) for n, v in case["headers"].items()}
            prefix = "/" + case["segment"].replace("%", "%25")
            return base.channel(
                backend,
                id=channel_id,
                signing_secret=case["secret"],
                health_check={"type": "http", "path": prefix},
                http={
                    "headers": {**headers, "X-Project": "<{project_id}>"},
                    "allow": [
                        {"methods": [case["method"]], "path_prefix": prefix}
                    ],
                },
            )

        def check(case, channel_id):
            target = f"/{urllib.parse.quote(case['segment'])}/{channel_id}"
            caller = {
                "channel_id": channel_id,
                "project_id": case["project_id"],
                "method": case["method"],
            }
            self.assertEqual(403, self.ask("/other", **caller).status)
            self.assertEqual(200, self.ask(target, **caller).status)
            (seen,) = [each for each in backend.seen if each.target == target]
            headers = {name.lower(): value for name, value in seen.headers}
            for name, value in case["headers"].items():
                self.assertEqual(value.strip(" "), headers[name.lower()])
            self.assertEqual(f"<{case['project_id']}>", headers["x-project"])
            self.assertEqual(
                case["project_id"],
                signature.verify(headers, case["secret"]).project_id,
            )

        @hypothesis.seed(1)
        @hypothesis.settings(
            max_examples=25,
            deadline=None,
            database=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(st.lists(CASE, min_size=8, max_size=8))
        def run(cases):
            pairs = [(case, base.new_id()) for case in cases]
            self.serve(*(channel(*pair) for pair in pairs))
            for pair in pairs:
                check(*pair)

        run()

    def test_longest_legal_values_and_counts(self):
        backend = self.backend()
        wide = "\U0001f600"
        many = {f"{n:02}".ljust(128, "#"): "'" * 248 for n in range(32)}
        prefixes = [
            *(f"/{n:02}".ljust(1024, "$") for n in range(62)),
            "/".ljust(1024, wide),
            "/" + f"${wide}" * 511,
        ]
        methods = [f"{n:02}".ljust(32, "'") for n in range(16)]
        host = "h" * 253 + ":65535"
        padding = [f"Pad-{n}: {'p' * 100}" for n in range(99)]
        for headers in (
            many,
            {"X-A": wide * 2048},
            {"X-A": "{project_id}" * 170},
            {"X-A": "{ip}'" * 188},
        ):
            self.serve(
                base.channel(
                    *[backend] * 64,
                    signing_secret=wide * 256,
                    idle_timeout=2_000_000,
                    limits={"rate_per_guest": 2**31 - 1},
                    health_check={
                        "type": "http",
                        "path": prefixes[-2],
                        "interval": 3600,
                    },
                    http={
                        "headers": headers,
                        "host": host,
                        "max_body": 2**53,
                        "allow": [
                            {"methods": methods, "path_prefix": prefix}
                            for prefix in prefixes
                        ],
                    },
                )
            )
            response = self.ask(
                prefixes[61], *padding, method=methods[-1], project_id="p" * 64
            )
            self.assertEqual(200, response.status)
            seen = [s for s in backend.seen if s.target == prefixes[61]][-1]
            self.assertEqual([host], seen.get("Host"))
            for name, value in headers.items():
                self.assertEqual(
                    [value.format(project_id="p" * 64, ip="10.0.0.10")],
                    seen.get(name),
                )
        for prefix in prefixes[-2:]:
            target = urllib.parse.quote(prefix)
            self.assertEqual(200, self.ask(target, method=methods[0]).status)

    def test_request_with_no_room_for_our_headers_is_refused(self):
        backend = self.serve_one(
            http={"headers": {f"X-{n}": "x" * 2000 for n in range(6)}}
        )
        statuses = {
            self.ask("/", f"Pad: {'p' * size}").status
            for size in range(16000, 33000, 250)
        }
        self.assertEqual(200, min(statuses))
        self.assertLessEqual(statuses - {200}, {400, 431})
        for seen in backend.seen:
            self.assertEqual(["x" * 2000], seen.get("X-5"))
