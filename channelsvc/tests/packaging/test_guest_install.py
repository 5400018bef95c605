"""The guest's driver installs alone, with none of the service's libraries."""

import contextlib
import shutil

from channelsvc.tests.packaging import base

PROBE = """
import importlib.metadata, importlib.util
from oslo_config import cfg
import oslo_messaging

transport = oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), "channel:///a")
print(type(transport._driver).__name__)
print(importlib.metadata.requires("channelguest"))
for name in "channelsvc", "channelguest.tests", "pydantic", "sqlalchemy":
    assert importlib.util.find_spec(name) is None, name
"""

#: What diskimage-builder does with an element, but with no chroot.
BUILD = """
get_image_element_array() { echo "[channelguest]=$ELEMENT"; }
export -f get_image_element_array
cp -a "$ELEMENT" "$TMP_HOOKS_PATH"
"$TMP_HOOKS_PATH"/extra-data.d/*
mount --bind etc /etc
mount --bind -o ro "$TMP_HOOKS_PATH" "$TMP_HOOKS_PATH"
PATH=$PATH:/usr/sbin "$TMP_HOOKS_PATH"/post-install.d/*
"""


class GuestInstallTest(base.VirtualenvTestCase):
    def test_oslo_messaging_finds_the_driver(self):
        shutil.copytree(base.ROOT / "channelguest", self.home / "source")
        self.call(*base.UV, "build", "--out-dir", self.home, "source")
        self.install(*self.home.glob("*.whl"))
        output = self.call(self.venv / "bin/python", "-I", "-c", PROBE)
        self.assertEqual("ChannelDriver\n['oslo-messaging>=14.7']\n", output)

    def test_the_element_installs_the_driver_and_its_udev_rule(self):
        self.install("pip", "oslo.messaging")
        etc = self.home / "etc"
        with contextlib.suppress(shutil.Error):  # Some files are root's.
            secret = shutil.ignore_patterns("*shadow*", "udev", "private")
            shutil.copytree("/etc", etc, symlinks=True, ignore=secret)
        self.call(
            *("unshare", "--map-root-user", "--mount", "bash", "-ec", BUILD),
            ELEMENT=str(base.ROOT / "channelguest/elements/channelguest"),
            TMP_HOOKS_PATH=str(self.home / "hooks"),
            DIB_CHANNELGUEST_PYTHON=str(self.venv / "bin/python"),
            DIB_CHANNELGUEST_USERS="daemon nobody",
        )
        output = self.call(self.venv / "bin/python", "-I", "-c", PROBE)
        self.assertIn("ChannelDriver", output)
        self.assertRegex(
            (etc / "group").read_text(), r"\nchannel:.*:daemon,nobody\n"
        )
        rule = "70-channelguest.rules"
        self.assertEqual(
            (base.ROOT / "channelguest/udev" / rule).read_text(),
            (etc / "udev/rules.d" / rule).read_text(),
        )
