"""Queue names, options, notifications and health checks, with no broker."""

import gc
import queue
import threading
import uuid

import fixtures
import oslo_messaging

from channelsvc.api.middleware import auth
from channelsvc.broker import queue_names
from channelsvc.cmd import launch
from channelsvc.inventory import notifications
from channelsvc.rpc import health, transport
from channelsvc.tests import base


class QueueNamesTest(base.TestCase):
    def test_a_name_has_one_holder_and_is_reused_after_it(self):
        host = uuid.uuid4().hex * 7
        first, second, third = (
            queue_names.QueueNames(host, "uwsgi") for _ in range(3)
        )
        stem = f"{host}:channelsvc-uwsgi"
        self.assertEqual(
            [f"{stem}:1", f"{stem}:2", f"{stem}:2"],
            [first.get(), second.get(), second.get()],
        )
        del first
        gc.collect()
        self.assertEqual(f"{stem}:1", third.get())


class OptionsTest(base.TestCase):
    def test_queue_options_that_can_never_work_end_the_program(self):
        for query, words in {
            "rabbit_ha_queues=1&rabbit_quorum_queue=1": "exclude each other",
            "rabbit_stream_fanout=1": "rabbit_qos_prefetch_count",
            "rpc_conn_pool_size=1": "conn_pool_min_size",
        }.items():
            error = self.assertRaises(
                ValueError,
                transport.connect,
                self.make_conf(),
                f"rabbit://127.0.0.1:1/?{query}",
            )
            self.assertIn(words, str(error))

    def test_a_log_that_cannot_be_opened_is_named(self):
        error = self.assertRaises(
            SystemExit,
            launch.configure,
            ["--config-file=/dev/null", "--log-file=/proc/none/api.log"],
        )
        self.assertIn("cannot set up logging", str(error))
        self.assertIn("/proc/none/api.log", str(error))

    def test_a_wrong_log_level_is_named(self):
        path = self.write_file("[DEFAULT]\ndefault_log_levels = amqp=LOUD\n")
        error = self.assertRaises(
            SystemExit, launch.configure, [f"--config-file={path}"]
        )
        self.assertIn("cannot set up logging", str(error))
        self.assertIn("LOUD", str(error))

    def test_a_missing_memcached_client_is_named(self):
        from keystonemiddleware import auth_token

        imports = self.useFixture(fixtures.MockPatchObject(auth, "importlib"))
        imports.mock.util.find_spec.return_value = None
        conf = self.make_conf()
        for group, options in auth_token.list_opts():
            conf.register_opts(options, group)
        conf.set_override("memcache_tls_enabled", True, "keystone_authtoken")
        error = self.assertRaises(
            ValueError, auth.authenticated, None, conf, threading.Event()
        )
        self.assertIn("python-binary-memcached", str(error))


class OtherDriverTest(base.TestCase):
    def test_notifications_arrive_through_a_driver_that_is_not_rabbit(self):
        conf = self.make_conf(
            inventory={
                "notification_topic": "ours",
                "notification_transport_url": "fake:",
                "notification_exchange": "openstack",
            }
        )
        # Each transport of this driver is a bus of its own, so share one.
        bus = oslo_messaging.get_notification_transport(conf, "fake:")
        self.patch(
            oslo_messaging, "get_notification_transport", lambda *_: bus
        )
        changes, network_id = queue.Queue(), str(uuid.uuid4())
        listener = notifications.NotificationListener(conf, changes.put)
        listener.start()
        self.addCleanup(listener.stop)
        neutron = oslo_messaging.Notifier(
            bus, "network", "messagingv2", topics=["ours"]
        )
        neutron.info({}, "port.create.start", {"network_id": uuid.uuid4().hex})
        neutron.info({}, "port.create.end", {"network_id": network_id})
        self.assertEqual({network_id}, changes.get(timeout=60))
        self.assertTrue(listener.stop(60))
        self.assertTrue(changes.empty())


class MonitorTest(base.TestCase):
    def test_callers_share_one_check_even_of_a_broker_that_hangs(self):
        self.now, checks, hanging = 0, [], threading.Event()
        self.addCleanup(hanging.set)

        def check():
            checks.append(self.now)
            if self.now:
                hanging.wait()
            return health.Health("up", "up")

        monitor = health.Monitor(check, lambda: self.now)
        for intervals, expected in enumerate(["up", "up", "down", "down"]):
            self.now = intervals * health.INTERVAL
            self.assertEqual(
                {expected}, {monitor.current().broker for _ in range(100)}
            )
        self.assertEqual([0, health.INTERVAL], checks)
