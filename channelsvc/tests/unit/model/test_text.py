import pydantic

from channelsvc.model import base as model
from channelsvc.model import text
from channelsvc.model.intent import template
from channelsvc.tests import base


class TextTest(base.TestCase):
    def accepts(self, kind, value, stored=None):
        adapter = pydantic.TypeAdapter(kind)
        self.assertEqual(stored or value, adapter.validate_python(value))

    def refuses(self, kind, value, cause):
        error = self.assertRaises(
            pydantic.ValidationError,
            pydantic.TypeAdapter(kind).validate_python,
            value,
        )
        [(_, message)] = model.explain(error)
        self.assertIn(cause, message)
        self.assertTrue(message.isprintable(), message)

    def test_odd_text_is_legal(self):
        self.accepts(text.Name, "$HOME %[src] \"q\" 'q' \\n # ü 日本 🙂")

    def test_control_characters_are_named(self):
        for character in "\x00\t\n\r\x1b\x7f\x85\u2028":
            self.refuses(text.Name, f"a{character}", f"U+{ord(character):04X}")

    def test_ids_and_macs_become_lower_case(self):
        uuid = "7C1F0A52-5D0E-4F0B-9C55-0D6F5D1F8A01"
        self.accepts(text.Uuid, uuid, uuid.lower())
        self.accepts(text.Mac, "FA-16-3E-00-00-0A", "fa:16:3e:00:00:0a")
        self.refuses(text.Uuid, uuid + "\n", "is not a UUID")

    def test_a_project_id_cannot_break_the_signed_text(self):
        self.accepts(text.ProjectId, "Alice@Example")
        for value in ("", "a|b", "a b", "é", "x" * 65, "a\n"):
            self.refuses(text.ProjectId, value, "is not a project id")

    def test_hosts(self):
        self.accepts(text.Host, "mimir.example.com")
        self.accepts(text.Host, "2001:DB8:0::1", "2001:db8::1")
        self.accepts(text.Host, "::ffff:127.0.0.1", "127.0.0.1")
        for value in ("", "a b", "a\n", "-a", "a..b", "host:80", "${X}"):
            self.refuses(text.Host, value, "is not an IP address")

    def test_a_host_with_more_attached_says_what_to_drop(self):
        for value in ("host:80", "10.0.0.1:80", "[::1]", "http://host/"):
            self.refuses(text.Host, value, "no scheme, brackets or port")

    def test_an_address_cannot_pass_as_a_name(self):
        for value in ("127.1", "2130706433", "0x7f000001", "010.0.0.1"):
            self.refuses(text.Host, value, "is not an IP address")

    def test_a_scope_id_is_refused(self):
        self.refuses(text.Host, "fe80::1%a b", "scope id")
        self.refuses(text.Cidr, "fe80::%a/64", "is not an IP address")


class TemplateTest(base.TestCase):
    def test_holes_and_literal_braces(self):
        self.assertEqual(
            ["{", template.Placeholder("ip"), "} {ip} 100%"],
            template.parse("{{{ip}}} {{ip}} 100%"),
        )

    def test_faults_say_what_to_write(self):
        for value, hint in [
            ("a{", "write {{"),
            ("}", "write }}"),
            ("{tenant}", "{project_id}"),
            ("{ip!r}", "is not a field"),
            ("{}", "is not a field"),
        ]:
            error = self.assertRaises(ValueError, template.parse, value)
            self.assertIn(hint, str(error))
