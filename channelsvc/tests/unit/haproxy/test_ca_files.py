"""Every change renders every channel, so a CA bundle is parsed only once."""

from unittest import mock

from channelsvc.agent.haproxy.channel import HttpChannel
from channelsvc.agent.haproxy.render import servers
from channelsvc.model.intent import pem
from channelsvc.model.wire.plan import ChannelPlan
from channelsvc.tests import base, certificates


def render(bundle):
    plan = ChannelPlan.model_validate(
        {
            "id": "web",
            "revision": 1,
            "protocol": "http",
            "ports": [8080],
            "backends": [{"host": "192.0.2.1", "port": 443}],
            "http": {"tls": {"ca_certificate": bundle}},
        }
    )
    channel = HttpChannel(plan, {"192.0.2.1": ["192.0.2.1"]})
    return servers.files(channel), list(servers.rules(channel))


class CaFileTest(base.TestCase):
    def test_only_the_latest_bundles_are_kept_parsed(self):
        one, other = (certificates.Authority().certificate for _ in range(2))
        parse = mock.Mock(wraps=pem.authorities)
        self.patch(pem, "authorities", parse)
        self.assertEqual(render(one), render(one))
        self.assertEqual(1, parse.call_count)
        self.assertNotEqual(render(one), render(other))

        for number in range(servers.CACHED_BUNDLES):
            render(f"# {number}\n{other}")
        parse.reset_mock()
        render(one)
        self.assertEqual(1, parse.call_count)
