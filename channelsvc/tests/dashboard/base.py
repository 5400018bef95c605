"""The base of the browser tests, which run inside ``tools/cloud``."""

from testtools import content, matchers

from channelsvc.tests.cloud import base
from channelsvc.tests.cloud.lab.channels import dashboard
from channelsvc.tests.dashboard import browser


class DashboardTestCase(base.CloudTestCase):
    """Also fails on a traceback in Horizon, or an error in its scripts."""

    def setUp(self):
        dashboard.start()
        super().setUp()
        log = dashboard.service().log
        self.addCleanup(self._check_horizon, log, log.stat().st_size)

    def _check_horizon(self, log, start):
        text = log.read_bytes()[start:].decode()
        self.addDetail(log.name, content.text_content(text[-6000:]))
        self.check_log(log.name, text)

    def window(self, name, fresh=False):
        log_in = browser.log_in if fresh else browser.session
        return self.window_of(log_in(name))

    def window_of(self, profile):
        window = browser.Window(profile)
        self.addCleanup(self._close, window)
        return window

    def _close(self, window):
        text = window.page.locator("body").inner_text()
        self.addDetailUniqueName("page", content.text_content(text[:4000]))
        window.page.close()
        self.expectThat(window.script_errors, matchers.Equals([]))

    def named(self, name):
        (channel,) = self.api("GET", f"/channels?name={name}")["channels"]
        return channel
