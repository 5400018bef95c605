"""A change that the watcher was told of, but could not read."""

import contextlib
import errno
from unittest import mock

from channelsvc.agent.sites import site, watcher
from channelsvc.tests import base

NAMES = {f"qrouter-{number}" for number in range(50)}


class RetryTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch("os.path.lexists", return_value=True))
        namespaces = self.enterContext(
            mock.patch.object(watcher, "namespaces")
        )
        namespaces.opened = contextlib.nullcontext
        self.read = namespaces.read
        self.watcher = watcher.NamespaceWatcher(lambda *_: None)
        self.watcher._kernel = mock.Mock()
        self.watcher._replaced_names = set
        self.read.side_effect = lambda name, _: site.Namespace(name, 1)
        self.watcher._read(NAMES)

    def assert_the_next_check_reads(self, names):
        self.read.side_effect = lambda name, _: site.Namespace(name, 2)
        self.watcher._read(self.watcher._names_to_recheck())
        self.assertEqual({2}, {self.watcher.namespace(x).inode for x in names})
        self.assertLess(len(self.watcher._names_to_recheck()), len(NAMES))

    def test_after_a_shortage_of_descriptors(self):
        self.read.side_effect = OSError(errno.EMFILE, "Too many open files")
        self.watcher._read(NAMES)
        self.assert_the_next_check_reads(NAMES)

    def test_after_an_unexpected_error(self):
        self.read.side_effect = MemoryError
        self.assertRaises(MemoryError, self.watcher._read, NAMES)
        self.assert_the_next_check_reads(NAMES - {self.read.call_args[0][0]})
