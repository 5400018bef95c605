"""Runs ``channelsvc-agent --clean-up`` for a test's own agent."""

import subprocess
import sys


def agent(test, conf, *options, status=0, libvirt_uri=""):
    """Run the agent's command with the settings of ``conf``; return output."""
    settings = test.write_file(
        f"[DEFAULT]\nhost = {conf.host}\nstate_path = {conf.state_path}\n"
        f"[agent]\ngateway = {conf.agent.gateway}\n"
        f"ovsdb_connection = {conf.agent.ovsdb_connection or ''}\n"
        f"[guests]\nlibvirt_uri = {libvirt_uri}\n"
    )
    done = subprocess.run(
        [
            *(sys.executable, "-m", "channelsvc.cmd.agent"),
            *(f"--config-file={settings}", *options),
        ],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    test.assertEqual(status, done.returncode, done.stdout)
    test.assertNotIn("Traceback", done.stdout)
    return done.stdout


def run(test, conf, *options, **expected):
    return agent(test, conf, "--clean-up", *options, **expected)
