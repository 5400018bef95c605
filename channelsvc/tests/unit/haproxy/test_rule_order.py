"""HAProxy accepts a rule after an ``allow``, and silently skips it."""

from channelsvc.agent.haproxy.channel import HttpChannel
from channelsvc.agent.haproxy.render import config, redirects
from channelsvc.model.wire.plan import ChannelPlan
from channelsvc.tests import base


class RuleOrderTest(base.TestCase):
    def test_an_answer_without_a_location_skips_only_redirect_rules(self):
        plan = ChannelPlan.model_validate(
            {
                "id": "web",
                "revision": 1,
                "protocol": "http",
                "ports": [8080],
                "backends": [{"host": "192.0.2.1"}],
                "http": {"max_body": 1000},
            }
        )
        channel = HttpChannel(plan, {"192.0.2.1": ["192.0.2.1"]})
        settings = config.Settings(1, 1000, 256, 100, 10, 4, access_log="-")
        made = config.render([config.section(channel, settings)], settings)

        skipped = set()
        for proxy in made.files[config.CONFIG_FILE].split("\n\n"):
            allowed = set()
            for line in map(str.strip, proxy.splitlines()):
                kind, _, action = line.partition(" ")
                if kind in allowed:
                    skipped.add(line)
                elif kind.endswith("-response") and action.startswith("allow"):
                    allowed.add(kind)

        self.assertTrue(skipped)
        harmless = {*redirects.frontend(), *redirects.rules(channel)}
        self.assertEqual(set(), skipped - harmless)
