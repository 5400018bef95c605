"""The arithmetic and the verdicts of tools/bench."""

import json

from channelsvc.tests import base
from channelsvc.tests.bench import figures, latency, table
from channelsvc.tests.bench.figures import OURS, Figure, Target

SAMPLES = {OURS: [1.0, 90.0, 3.0], "peer": [4.0, 4.0, 5.0]}


def figure(target=None):
    return Figure("Speed", "m/s", SAMPLES, target)


class FigureTest(base.TestCase):
    def test_a_target_bounds_the_median_or_its_ratio(self):
        for target, met in [
            (Target(at_most=3), True),
            (Target(at_most=2.9), False),
            (Target(at_most=0), False),
            (Target(at_least=3.1), False),
            (Target(at_least=0.75, peer="peer"), True),
            (Target(at_least=0.76, peer="peer"), False),
            (Target(at_most=0.74, peer="peer"), False),
            (None, None),
        ]:
            self.assertIs(met, figure(target).met(), target)

    def test_json_keeps_every_sample(self):
        before = figure(Target(at_least=1, peer="peer"))
        after = Figure.load(json.loads(json.dumps(before.dump())))
        self.assertEqual(before, after)

    def test_the_table_says_missed(self):
        missed = [figure(Target(at_least=1, peer="peer"))]
        title, *rows = table.lines(missed, judged=True)
        self.assertEqual("Speed (m/s): target >= 1 x peer, MISSED", title)
        self.assertEqual(
            [f"{OURS} 3 1 - 90", "peer 4 4 - 5 0.75"],
            [" ".join(row.split()) for row in rows],
        )
        self.assertEqual("Speed (m/s)", next(table.lines(missed, False)))

    def test_a_note_is_kept_and_stands_under_its_rows(self):
        noted = Figure("Speed", "m/s", SAMPLES, note="The peer walks.")
        *_, last = table.lines([Figure.load(noted.dump())], judged=True)
        self.assertEqual("    The peer walks.", last)

    def test_latency_has_the_median_and_the_99th_percentile(self):
        seconds = [number / 1e6 for number in range(100, -1, -1)]
        found = latency.compare("Ping", {OURS: None}, lambda _: seconds, 1)
        self.assertEqual(
            {"Ping, median": 50, "Ping, 99th percentile": 99},
            {each.name: round(each.median(OURS), 6) for each in found},
        )

    def test_numbers_keep_three_digits(self):
        self.assertEqual(
            ["0", "0.0123", "10", "100", "26,700"],
            list(map(table.number, [0, 0.01234, 10, 99.96, 26_712])),
        )

    def test_contenders_take_turns_to_go_first(self):
        ticks = iter(range(4))
        found = figures.interleave(dict.fromkeys("ab", ticks.__next__), 2)
        self.assertEqual({"a": [0, 3], "b": [1, 2]}, found)
