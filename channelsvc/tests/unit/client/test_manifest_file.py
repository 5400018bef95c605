"""Manifests as people type them. No service is needed to read one."""

import io
import pathlib

from channelclient import errors
from channelclient.manifest import schema, source
from channelsvc.tests import base

START = "channels:\n  - name: a\n    protocol: http\n"


def read(text, encoding="utf-8"):
    stream = io.BytesIO(text.encode(encoding))
    return source.read(stream, "f", pathlib.Path()).manifest


class ManifestFileTest(base.TestCase):
    def problem(self, text, encoding="utf-8"):
        return str(self.assertRaises(errors.BadManifest, read, text, encoding))

    def test_however_it_is_saved(self):
        body = f"{START}    description: é"
        text = "\n".join([source.FIRST_LINE, body, source.LAST_LINE])
        for saved in (
            (text, "utf-8-sig"),
            (text, "utf-16"),
            (text.replace("\n", "\r\n"),),
            (f"---\n{text}\n...\n",),
            (text.replace(": ", ":\t"),),
        ):
            self.assertEqual(read(text), read(*saved))
        self.assertIn("line 5: is not UTF-8", self.problem(text, "cp1252"))

    def test_values_stay_as_typed(self):
        (channel,) = read(
            "x-shared: &shared {protocol: tcp, ports: 0644, enabled: on}\n"
            "channels:\n"
            "- <<: *shared\n"
            "  name: 007\n"
            "  description:\n"
            "  enabled: No\n"
            "  tags: [no, 22:22, 1.10, 2026-01-01]\n"
            "  backends: ['[::2]:80', '::3', a:1]\n"
        ).channels
        self.assertEqual(
            ("007", "", [644], False),
            (
                channel.name,
                channel.description,
                channel.ports,
                channel.enabled,
            ),
        )
        self.assertEqual(["no", "22:22", "1.10", "2026-01-01"], channel.tags)
        self.assertEqual(
            [("::2", 80), ("::3", None), ("a", 1)],
            [(x.host, x.port) for x in channel.backends],
        )

    def test_a_folded_description_and_a_lone_mapping(self):
        (channel,) = read(
            f"{START}    description: >\n      two\n      lines\n"
            "    backends: {host: a}\n"
            "    http: {allow: {path_prefix: /a}}\n"
        ).channels
        self.assertEqual("two lines", channel.description)
        self.assertEqual(["a"], [x.host for x in channel.backends])
        self.assertEqual(["/a"], [x.path_prefix for x in channel.http.allow])

    def test_mistakes_get_their_line_and_a_remedy(self):
        for typed, phrase in {
            "    name: b": "this key appears twice",
            "\tports: [1]": "the line has a tab",
            "    ports: [22:22]": "must be a whole number, not '22:22'",
            "    enabled: maybe": "must be true or false",
            "    Backend:": "did you mean backends?",
            "    limits: {z: 1}": "there are: connections_per_guest,",
            "    http: {tls: }": "write tls: {}",
            "    http: {headers: {A: {project_id}}}": "put it in quotes",
            "    description: {alias}": "put it in quotes",
            "    signing_secret: hunter2": "{env: VARIABLE}",
            "    signing_secret: !vault hunter2": "tags are not read",
            "    signing_secret: {env: A, file: b}": "just one of",
            "    http: {headers: hunter2}": "must be a mapping",
            "```": "Markdown",
            "    http: {allow: }": "allow: has no value",
            "    http: {allow: [{path_prefix: }]}": "path_prefix: has no",
            "    http: {certificate: }": "certificate: has no value",
            "    rpc: {casts: }": "casts: has no value",
            "    approval:": "approval: has no value",
            "bindings: [{channel: a, server_id: }]": "server_id: has no value",
            "--- {}": "a single document",
        }.items():
            problem = self.problem(START + typed)
            self.assertTrue(problem.startswith("f, line 4: "), problem)
            self.assertIn(phrase, problem)
            self.assertNotIn("hunter2", problem)
        self.assertIn(
            "line 1 has a no-break", self.problem(f"a:\u00a0b\n{START}")
        )
        merged = f"x-a: &a\n  ports: x\n{START}    <<: *a"
        self.assertIn("line 2: channels[0].ports[0]", self.problem(merged))

    def test_what_is_too_large(self):
        bomb = "x-0: &0 " + "a" * 100_000
        for n in range(1, 9):
            bomb += f"\nx-{n}: &{n} [{f'*{n - 1}, ' * 9}]"
        for text, phrase in {
            bomb: "expand without bound",
            "a: &a [*a]": "expand without bound",
            "[" * 99 + "]" * 99: "nests too deeply",
            "#" * (source.MAX_BYTES + 1): "over 16 MiB",
        }.items():
            self.assertIn(phrase, self.problem(text))

    def test_a_secrets_file_is_beside_the_manifest(self):
        directory = pathlib.Path(self.temp_dir())
        (directory / "f").write_text(START)
        loaded = source.load(directory / "f")
        secret = schema.Secret(file="secret")
        (directory / "secret").write_text("\ufeff hunter2\r\n")
        self.assertEqual("hunter2", loaded.text(secret, ()))
        for data, phrase in (
            (b"\n", "is empty"),
            ("a".encode("utf-16"), "not UTF-8"),
            (bytes(source.MAX_TEXT_BYTES + 1), "over 512 KiB"),
        ):
            (directory / "secret").write_bytes(data)
            error = self.assertRaises(source.Refusal, loaded.text, secret, ())
            self.assertIn(phrase, str(error))
