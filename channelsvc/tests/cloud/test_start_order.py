"""The conductor and Neutron share a broker, and either may start first."""

from channelsvc.broker import passive
from channelsvc.sandbox import waiting
from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab import cloud
from channelsvc.tests.cloud.lab.openstack import infrastructure
from channelsvc.tests.cloud.lab.workloads import tenants

EXCHANGE = "neutron"
NOTIFICATIONS = "channelsvc_notifications.info"


class StartOrderTest(base.CloudTestCase):
    def setUp(self):
        super().setUp()
        self.conductors = self.stop("channelsvc-conductor")

    def notifications(self):
        """Return how many notifications wait, and how many take them."""
        with infrastructure.channel() as channel:
            queue = channel.queue_declare(NOTIFICATIONS, passive=True)
        return queue.message_count, queue.consumer_count

    def assert_main_job_and_notifications_work(self):
        self.assert_main_job_works()
        waiting.until(
            lambda: self.notifications() == (0, len(self.conductors)),
            "the conductors to take every notification",
            60,
        )

    def test_conductor_before_neutron(self):
        groups = cloud.backend().broker_clients()
        for group in reversed(groups):
            self.addCleanup(self.start, group)
            for service in group:
                service.kill()
        # The broker now looks as it does before Neutron's first start.
        with infrastructure.channel() as channel:
            channel.exchange_delete(EXCHANGE)
            channel.queue_delete(NOTIFICATIONS)

        logs = {each.log: each.log.stat().st_size for each in self.conductors}
        self.start(self.conductors)
        waiting.until(
            lambda: all(
                f"no exchange {EXCHANGE}".encode() in log.read_bytes()[start:]
                for log, start in logs.items()
            ),
            "the conductors to say what they wait for",
            120,
        )
        with infrastructure.channel() as channel:
            self.assertFalse(passive.has_exchange(channel, EXCHANGE))
            self.assertFalse(passive.has_queue(channel, NOTIFICATIONS))

        for group in groups:
            self.start(group)
        self.assert_main_job_and_notifications_work()

    def test_conductor_after_neutron(self):
        tenants.Network(self.alice, dhcp=False)
        waiting.until(lambda: self.notifications()[0], "a notification", 60)
        self.start(self.conductors)
        self.assert_main_job_and_notifications_work()
