"""The prefixes by which a flood is blocked."""

import ipaddress

import hypothesis
from hypothesis import strategies

from channelsvc.relay.worker import addresses
from channelsvc.tests import base

HOSTS = strategies.integers(0, 63)
PREFIXES = strategies.tuples(HOSTS, strategies.integers(26, 32))


class BlockTest(base.TestCase):
    @hypothesis.settings(deadline=None, database=None, derandomize=True)
    @hypothesis.given(strategies.lists(PREFIXES, max_size=6), HOSTS)
    def test_a_block_holds_its_address_and_nobody_elses(self, prefixes, host):
        names = [str(ipaddress.IPv4Network(x, strict=False)) for x in prefixes]
        table = addresses.PrefixTable({x: x for x in [*names, "fe80::1"]})
        first, host_bits = table.block_of(host.to_bytes(4))
        start = int.from_bytes(first)
        block = range(start, min(64, start + 2**host_bits))
        self.assertIn(host, block)
        self.assertEqual(
            {table.find(host.to_bytes(4))},
            {table.find(each.to_bytes(4)) for each in block},
        )
