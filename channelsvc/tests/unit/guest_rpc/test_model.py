import json

import pydantic

from channelsvc.api.operations import binder
from channelsvc.model import base as model
from channelsvc.model import errors
from channelsvc.model.intent import rpc
from channelsvc.model.intent.binding import BindingSpec
from channelsvc.model.intent.channel import ChannelSettings
from channelsvc.tests import base

ID = "5e2b7d14-9a3c-4e8f-b6d0-1c7a8f4e2d21"


def settings(**fields):
    given = {"bus": "main", "exchange": "trove", "topic": "agent"} | fields
    return rpc.RpcSettings.model_validate_json(json.dumps(given))


class Settings(base.TestCase):
    def test_the_default_is_casts_to_the_guest_and_nothing_else(self):
        made = settings()
        self.assertEqual(
            (["*"], [], {}, []),
            (made.casts, made.calls, made.guest_casts, made.context_keys),
        )

    def test_names_that_could_widen_a_binding_are_refused(self):
        for field, value, text in [
            ("topic", "agent.*", "'agent.*' must be words"),
            ("topic", "#", "must be words"),
            ("topic", "agent.#.{alias}", "must be words"),
            ("topic", "a..{alias}", "single dots"),
            ("topic", "agent\n", "must be words"),
            ("topic", "{{alias}}", "must be words"),
            ("topic", "", "must be words"),
            ("topic", "amq.{alias}", "reserves"),
            ("topic", "{project_id}", "use one of {instance_id}, {alias}"),
            ("topic", "a" * 117 + "{alias}", "grow to 181 characters"),
            ("exchange", "amq.topic", "reserves"),
            ("exchange", "", "must be words"),
            ("guest_casts", {"*": ["a"]}, "must be words"),
            ("guest_calls", {"#": ["a"]}, "must be words"),
            ("pinned_arguments", {"host": "a"}, "must be METHOD:ARGUMENT"),
            ("pinned_arguments", {"a:b..c": "a"}, "must be METHOD:ARGUMENT"),
            ("pinned_arguments", {"a:b": "{ip}"}, "use one of {instance_id}"),
            ("calls", ["get_*"], "must be words"),
            ("calls", ["a", "a"], "twice"),
        ]:
            error = self.assertRaises(
                pydantic.ValidationError, settings, **{field: value}
            )
            [(location, line)] = model.explain(error)
            self.assertEqual(field, location[0])
            self.assertIn(text, line)

    def test_a_pin_names_an_allowed_method_and_is_filled_in(self):
        pins = {"report:state.host": "vm-{alias}", "note:id": "{instance_id}"}
        fields = {"pinned_arguments": pins, "guest_calls": {"up": ["report"]}}
        error = self.assertRaises(pydantic.ValidationError, settings, **fields)
        self.assertIn("'note:id', whose method is", str(error))
        self.assertRaises(
            pydantic.ValidationError,
            settings,
            guest_casts={"up": ["*"]},
            **fields,
        )
        made = settings(guest_casts={"up": ["note"]}, **fields)
        self.assertTrue(made.needs_alias)
        self.assertEqual(
            {"report:state.host": "vm-a", "note:id": ID}, made.pins_of(ID, "a")
        )

    def test_an_alias_is_one_word(self):
        adapter = pydantic.TypeAdapter(rpc.Alias)
        self.assertEqual(ID, adapter.validate_python(ID))
        for alias in ("", "a.b", "*", "#", "a\n", "\u00e9", "a" * 65):
            self.assertRaises(ValueError, adapter.validate_python, alias)

    def test_a_topic_is_filled_in(self):
        made = settings(topic="a.{alias}.{instance_id}")
        self.assertEqual(f"a.db1.{ID}", made.topic_of(ID, "db1"))
        self.assertRaises(ValueError, made.topic_of, ID, None)

    def test_a_port_has_a_name_that_fits_libvirts_socket(self):
        name = rpc.link_name(ID, "virtio_serial")
        self.assertEqual("channel.5e2b7d14-9a3c", name)
        directory = f"/var/lib/libvirt/qemu/channel/target/domain-{2**31}-"
        self.assertLess(len(f"{directory}{'n' * 20}/{name}"), 108)

    def test_a_binding_must_fit_its_channel(self):
        plain, aliased = settings(), settings(topic="{alias}")
        for channel, ports, given, field in [
            (None, [1], {"network_id": ID}, None),
            (None, [1], {}, "network_id"),
            (None, [1], {"network_id": ID, "server_id": ID}, "server_id"),
            (plain, [], {"server_id": ID, "link": "pipe"}, None),
            (plain, [1], {"network_id": ID}, None),
            (plain, [], {"network_id": ID}, "network_id"),
            (plain, [1], {"network_id": ID, "link": "unix"}, "link"),
            (plain, [1], {"network_id": ID, "alias": "a"}, "alias"),
            (aliased, [], {"server_id": ID}, "alias"),
            (aliased, [], {"server_id": ID, "alias": "a"}, None),
        ]:
            if channel:
                kind = {"protocol": "rpc", "rpc": channel}
            else:
                kind = {"protocol": "tcp", "backends": [{"host": "a"}]}
            try:
                binder.check_fields(
                    BindingSpec(channel_id=ID, **given),
                    ChannelSettings(ports=ports, **kind),
                )
            except errors.Invalid as error:
                self.assertEqual(field, str(error).partition(":")[0], given)
            else:
                self.assertIsNone(field, given)
