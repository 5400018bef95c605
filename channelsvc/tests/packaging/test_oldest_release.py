"""Installing into the environments of an OpenStack 2026.1 cloud."""

import pathlib
import sys

from channelsvc.tests.packaging import base, unknown_options
from channelsvc.tests.packaging.base import ROOT

SANDBOX = pathlib.Path(sys.executable).with_name("channelsvc-sandbox")

#: ``$0`` is the ``openstack`` command under test.
USE = """
"$0" --os-cloud admin channel create time --public --protocol tcp \\
    --port 37 --backend 127.0.0.1:37
"$0" --os-cloud alice channel bind time blue --wait -f value -c status
"""

PANELS = """
import channeldashboard, pathlib
root = pathlib.Path(channeldashboard.__file__).parent
print(*(path.relative_to(root) for path in root.glob("*/**/*.*")))
"""


class OldestReleaseTest(base.VirtualenvTestCase):
    LOCK = "constraints-2026.1.txt"

    def add(self, *projects):
        """Install with pip and no constraints; return the new packages."""
        before = self.installed()
        self.call(
            *(self.venv / "bin/pip", "install", "--no-compile"),
            *(ROOT / project for project in projects),
        )
        after = self.installed()
        self.assertEqual(before, {name: after.get(name) for name in before})
        return after.keys() - before.keys()

    def assert_commands_work(self):
        output = self.call(
            *(SANDBOX, "shell", "--", "sh", "-ec", USE),
            self.venv / "bin/openstack",
        )
        self.assertEqual("ACTIVE", output.split()[-1], output)

    def test_the_client_changes_no_package_and_brings_no_server(self):
        self.install("pip", "python-openstackclient")
        self.assertEqual(
            {
                "annotated-types",
                "channelclient",
                "pydantic",
                "pydantic-core",
                "typing-inspection",
            },
            self.add("channelclient"),
        )
        self.assert_commands_work()

    def test_the_panels_change_none_of_horizons_packages(self):
        # The dashboard suite drives such a Horizon in a browser.
        self.install("pip", "horizon")
        added = self.add("channelclient", "channeldashboard")
        self.assertEqual(
            {"channelclient", "channeldashboard"},
            {name for name in added if name.startswith(("channel", "oslo"))},
        )
        files = self.call(self.venv / "bin/python", "-I", "-c", PANELS).split()
        for name in (
            "conf/channel.yaml",
            "local_settings.d/_1495_channels.py",
            "static/channels/channels.js",
            "templates/channels/index.html",
        ):
            self.assertIn(name, files)

    def test_the_whole_project_runs_on_the_lock(self):
        self.install(f"{ROOT}[dashboard,mysql,postgresql]")
        self.assert_demo_runs()

    def test_every_option_in_every_sample_is_known_here_and_on_the_lock(self):
        self.install(ROOT)
        for python in self.venv / "bin/python", sys.executable:
            unknown = self.call(
                *(python, "-I", "-Wignore", unknown_options.__file__),
                ROOT / "etc/generators/config.conf",
                *ROOT.glob("etc/channelsvc/*.conf*"),
                *ROOT.glob("doc/source/install/files/*.conf"),
            )
            self.assertEqual("", unknown, python)

    def test_the_client_beside_the_whole_project_breaks_no_command(self):
        self.install(ROOT, ROOT / "channelclient")
        self.assert_commands_work()


class MixedReleasesTest(base.VirtualenvTestCase):
    def test_old_oslo_messaging_runs_on_an_oslo_service_with_no_eventlet(self):
        self.call(
            *(*base.UV, "pip", "install", "--python", self.venv, ROOT),
            *("oslo.messaging==17.3.0", "oslo.service==4.9.0"),
            *(
                "--constraint",
                self.lock_without("oslo-messaging", "oslo-service"),
            ),
        )
        self.assertNotIn("eventlet", self.installed())
        sandbox = self.venv / "bin/channelsvc-sandbox"
        output = self.call(
            *(sandbox, "shell", "--", "sh", "-ec", USE),
            self.venv / "bin/openstack",
        )
        self.assertEqual("ACTIVE", output.split()[-1], output)
        # A WSGI server imports the API, and none of the commands.
        python = self.venv / "bin/python"
        self.call(python, "-c", "import channelsvc.api.server")

    def lock_without(self, *names):
        lines = (ROOT / self.LOCK).read_text().splitlines(True)
        return self.write_file(
            "".join(x for x in lines if not x.startswith(names))
        )
