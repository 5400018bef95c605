from channelsvc.background import Runner, TryAgain
from channelsvc.tests import base
from channelsvc.tests.unit.agent import samples


class RunnerTest(base.TestCase):
    def runner(self, work=lambda: None, **options):
        self.clock = samples.Clock()
        runner = Runner("Testing", work, clock=self.clock, **options)
        self.assertTrue(runner.run_if_due())
        return runner

    def test_many_triggers_become_one_run(self):
        runner = self.runner()
        self.assertFalse(runner.run_if_due())
        for _ in range(100):
            runner.trigger()
        self.assertEqual([True, False], [runner.run_if_due() for _ in "12"])

    def test_a_trigger_during_a_run_is_not_lost(self):
        during = []
        runner = self.runner(lambda: during and during.pop()())
        during.append(runner.trigger)
        runner.trigger()
        self.assertEqual(
            [True, True, False], [runner.run_if_due() for _ in "123"]
        )

    def test_spacing_delays_a_run_and_the_period_brings_one(self):
        runner = self.runner(spacing=1, period=10)
        runner.trigger()
        for advance, runs in (0.5, False), (0.5, True), (9, False), (1, True):
            self.clock.now += advance
            self.assertEqual(runs, runner.run_if_due())

    def test_the_earliest_of_several_delays_wins(self):
        runner = self.runner()
        runner.trigger(2)
        runner.trigger(5)
        self.clock.now += 2
        self.assertTrue(runner.run_if_due())

    def test_a_failure_is_retried_within_five_seconds_and_logged_once(self):
        def work():
            raise TryAgain("no broker")

        runner = self.runner(work)
        for _ in range(10):
            self.assertFalse(runner.run_if_due())
            self.clock.now += 5
            self.assertTrue(runner.run_if_due())
        self.assertEqual(
            "Testing failed and will be retried: no broker\n", self.log.output
        )
