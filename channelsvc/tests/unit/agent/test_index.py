"""The many-to-many index, as keys gain and lose owners."""

import itertools

from channelsvc.agent.index import Index
from channelsvc.tests import base


class IndexTest(base.TestCase):
    def test_any_series_of_changes_matches_a_plain_mapping(self):
        changes = list(itertools.product("abc", ["", "x", "xy"]))
        for series in itertools.product(changes, repeat=3):
            index, plain = Index(), {}
            for owner, keys in series:
                before = set().union(*plain.values())
                plain[owner] = keys
                now = set().union(*plain.values())
                self.assertEqual(before - now, index.replace(owner, keys))
            self.assertEqual(now, set(index), series)
            for key in "xy":
                owners = {each for each in plain if key in plain[each]}
                self.assertEqual(owners, index.find([key]), series)
