"""Base classes of the tests."""

import itertools
import logging
import os

import fixtures
import testtools

from channelsvc import conf as options
from channelsvc.sandbox import seal, topology

_serial = itertools.count(1)


class TestCase(testtools.TestCase):
    """Captures logs, and ends a test that hangs."""

    TIMEOUT = 180

    def setUp(self):
        super().setUp()
        self.useFixture(fixtures.Timeout(self.TIMEOUT, gentle=True))
        self.log = self.useFixture(fixtures.FakeLogger(level=logging.INFO))

    def temp_dir(self):
        return self.useFixture(fixtures.TempDir()).path

    def write_file(self, content, name="file"):
        """Write text or bytes into a new directory; return the path."""
        path = os.path.join(self.temp_dir(), name)
        with open(path, "wb") as file:
            file.write(
                content.encode() if isinstance(content, str) else content
            )
        return path

    def make_conf(self, **groups):
        """Return a parsed configuration with a state_path of its own.

        ``make_conf(api={"port": 0}, DEFAULT={"host": "node1"})``
        """
        conf = options.parse(options.new(), [], default_config_files=[])
        conf.set_override("state_path", self.temp_dir())
        for group, values in groups.items():
            for name, value in values.items():
                conf.set_override(
                    name, value, None if group == "DEFAULT" else group
                )
        return conf


class SealedTestCase(TestCase):
    """Runs in namespaces with no link to the machine's network."""

    def setUp(self):
        # So that no test meets another's sockets or settings. The other
        # suites cannot, since they keep a broker or a cloud for all tests.
        if self.id().startswith("channelsvc.tests.functional."):
            seal.seal_afresh()
        else:
            seal.seal()
        super().setUp()

    def make_network(
        self, name="net", project_id="alice", with_site=True, **options
    ):
        """Return a tenant network that goes when the test ends."""
        network = topology.TenantNetwork(
            f"{name}{os.getpid()}x{next(_serial)}", project_id, **options
        )
        self.addCleanup(network.delete)
        network.create(with_site)
        return network
