import threading

from channelsvc.background import Task, TryAgain, run_briefly
from channelsvc.tests import base
from channelsvc.tests.unit.agent import samples


class TaskTest(base.TestCase):
    def task(self, work=lambda: None, **options):
        self.clock = samples.Clock()
        task = Task("Testing", work, clock=self.clock, **options)
        self.assertTrue(task.run_if_due())
        return task

    def test_many_triggers_become_one_run(self):
        task = self.task()
        self.assertFalse(task.run_if_due())
        for _ in range(100):
            task.trigger()
        self.assertEqual([True, False], [task.run_if_due() for _ in "12"])

    def test_a_trigger_during_a_run_is_not_lost(self):
        during = []
        task = self.task(lambda: during and during.pop()())
        during.append(task.trigger)
        task.trigger()
        self.assertEqual(
            [True, True, False], [task.run_if_due() for _ in "123"]
        )

    def test_spacing_delays_a_run_and_the_period_brings_one(self):
        task = self.task(spacing=1, period=10)
        task.trigger()
        for advance, runs in (0.5, False), (0.5, True), (9, False), (1, True):
            self.clock.now += advance
            self.assertEqual(runs, task.run_if_due())

    def test_the_earliest_of_several_delays_wins(self):
        task = self.task()
        task.trigger(2)
        task.trigger(5)
        self.clock.now += 2
        self.assertTrue(task.run_if_due())

    def test_a_failure_is_retried_within_five_seconds_and_logged_once(self):
        def work():
            raise TryAgain("no broker")

        task = self.task(work)
        for _ in range(10):
            self.assertFalse(task.run_if_due())
            self.clock.now += 5
            self.assertTrue(task.run_if_due())
        self.assertEqual(
            "Testing failed and will be retried: no broker\n", self.log.output
        )

    def test_work_that_returns_true_runs_again_at_once(self):
        task = self.task([False, True].pop, period=10)
        self.assertEqual([True, False], [task.run_if_due() for _ in "12"])

    def test_only_an_unexpected_failure_is_logged_past_its_first_line(self):
        def work():
            raise OSError("no database\nSELECT secret")

        self.task(work, expected=(OSError,))
        self.assertNotIn("secret", self.log.output)
        self.task(work)
        self.assertIn("Traceback", self.log.output)

    def test_stopping_interrupts_a_run_or_leaves_it_behind(self):
        began, may_end = threading.Event(), threading.Event()
        task = Task("Testing", lambda: began.set() or may_end.wait())
        task.start()
        began.wait()
        self.assertFalse(task.stop(0))
        self.assertFalse(run_briefly(may_end.wait, 0))
        self.assertTrue(task.stop(None, may_end.set))
