"""The sandbox as a user meets it."""

import doctest
import os
import pathlib
import subprocess
import sysconfig

import psutil

from channelsvc.sandbox import waiting
from channelsvc.tests import base, manual

SANDBOX = os.path.join(sysconfig.get_path("scripts"), "channelsvc-sandbox")


class SandboxTest(base.SealedTestCase):
    """Sealed already, which the sandbox must not take for its own world."""

    def start(self, *arguments, **options):
        process = subprocess.Popen(
            [SANDBOX, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def test_the_shell_is_sealed_and_has_the_cli_set_up(self):
        script = """
            set -e
            echo devices: $(ip -brief link | cut -d ' ' -f 1).
            openstack channel create web --public --protocol HTTP \\
                --port 8082 --backend http://$HTTP_BACKEND/
            openstack --os-cloud alice channel bind web blue --wait
            ip netns exec blue-vm1 curl -sf http://169.254.169.254:8082/
            exit 7
        """
        shell = self.start("shell", "--", "sh")
        output, _ = shell.communicate(script)
        self.assertEqual(7, shell.returncode, output)
        self.assertIn("devices: lo.", output)
        self.assertIn('"x-channel-project-id": "alice"', output)

    def test_the_tutorial_prints_what_its_page_shows(self):
        steps = manual.console("start/tutorial.rst")
        self.assertNotEqual([], steps)
        separator = "-- next command --\n"
        script = "".join(
            f"echo {separator}{command}\n" for command, _ in steps
        )
        shell = self.start("shell", "--", "sh", "-c", script)
        output, _ = shell.communicate()
        _, *results = output.split(separator)
        self.assertEqual(len(steps), len(results), output)
        check = doctest.OutputChecker().check_output
        wrong = [
            f"$ {command}\n{printed}The page shows:\n{shown}"
            for (command, shown), printed in zip(steps, results, strict=True)
            if not check(shown, printed, doctest.ELLIPSIS)
        ]
        self.assertFalse(wrong, "\n".join(wrong))

    def test_nothing_outlives_kill_9(self):
        shell = self.start("shell", "--", "sh", "-c", "echo ready; cat")
        self.assertIn("ready\n", iter(shell.stdout.readline, ""))
        inside = psutil.Process(shell.pid).children(recursive=True)
        self.assertIn("haproxy", [process.name() for process in inside])
        shell.kill()

        def lives(process):
            try:
                return process.status() != psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return False

        waiting.until(lambda: not any(map(lives, inside)), "all to end")
        self.assertFalse(os.path.exists("/run/sandbox"))

    def test_the_demo_fails_when_a_step_does(self):
        broken = pathlib.Path(
            self.write_file("#!/bin/sh\nexit 1\n", "haproxy")
        )
        broken.chmod(0o755)
        broken.parent.chmod(0o755)
        path = f"{broken.parent}:{os.environ['PATH']}"
        demo = self.start("demo", env=os.environ | {"PATH": path})
        output, _ = demo.communicate()
        self.assertEqual(1, demo.returncode, output)
        self.assertIn("The demo failed", output)
