"""The manual's playbook, in the real Ansible."""

import json
import os
import pathlib
import re
import shlex
import subprocess
import sys

import yaml

from ansible_collections.channelsvc.cloud.plugins.module_utils import arguments
from channelsvc.tests import manual
from channelsvc.tests.unit.client import base

PAGE = "user/ansible.rst"
MODULES = ("binding", "channel", "info", "quota", "rule", "share")
SECRETS = {"mimir_token": "the-mimir-token", "metrics_secret": "a-hmac-key"}


class AnsibleTest(base.ApiTestCase):
    TIMEOUT = 600

    def setUp(self):
        super().setUp()
        self.report(full=True)
        self.home = pathlib.Path(self.temp_dir())
        auth = {"endpoint": self.url, "token": "admin"}
        self.cloud = {"auth_type": "admin_token", "auth": auth}
        clouds = yaml.safe_dump({"clouds": {"mycloud": self.cloud}})
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "ANSIBLE_REMOTE_TMP": str(self.home),
            "ANSIBLE_PIPELINING": "true",
            "ANSIBLE_NO_TARGET_SYSLOG": "true",
            "LC_ALL": "C.UTF-8",
            "OS_CLIENT_CONFIG_FILE": self.write_file(clouds),
        }

    def call(self, *command):
        done = subprocess.run(
            command,
            cwd=manual.CHECKOUT,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self.assertEqual(0, done.returncode, done.stdout + done.stderr)
        return done.stdout, done.stderr

    def play(self, playbook, *flags):
        """Return the number of tasks that changed, and all that was said."""
        path = self.home / "playbook.yaml"
        path.write_text(playbook)
        variables = SECRETS | {"ansible_python_interpreter": sys.executable}
        said = "".join(
            self.call(
                *("ansible-playbook", "--diff", "-vvv", *flags, path),
                *(
                    "--extra-vars",
                    "@" + self.write_file(json.dumps(variables)),
                ),
            )
        )
        for secret in SECRETS.values():
            self.assertNotIn(secret, said)
        return int(re.search(r" changed=(\d+) +unreachable", said)[1]), said

    def stored(self):
        api = self.admin
        kinds = api.channels, api.bindings, api.rules, api.quotas
        return [each.to_dict() for kind in kinds for each in kind.list()]

    def test_check_then_run_twice(self):
        (commands,) = manual.blocks(PAGE, "shell")
        self.call(*shlex.split(commands.splitlines()[-1]))
        (playbook,) = manual.blocks(PAGE, "yaml")
        options = {"cloud": self.cloud, "project": "alice", "bindings": -2}
        refused = {"channelsvc.cloud.quota": options, "ignore_errors": True}
        (play,) = yaml.safe_load(playbook)
        play["tasks"].append(refused)
        changed, said = self.play(yaml.safe_dump([play]), "--check")
        self.assertIn('"msg": "bindings: ', said)
        self.assertNotIn('"token": "admin"', said)
        self.assertEqual((5, []), (changed, self.stored()))
        self.assertIn('+    "bindings": 2000,', said)

        changed, said = self.play(playbook)
        stored = self.stored()
        self.assertEqual((5, 4), (changed, len(stored)))
        self.assertIn("http://169.254.169.254:8082/", said)
        self.assertEqual(
            "Bearer the-mimir-token",
            stored[0]["http"]["headers"]["Authorization"],
        )

        changed, _ = self.play(playbook)
        self.assertEqual((0, stored), (changed, self.stored()))

    def test_ansible_doc_shows_what_each_module_takes(self):
        self.environment["ANSIBLE_COLLECTIONS_PATH"] = str(manual.CHECKOUT)
        names = [f"channelsvc.cloud.{name}" for name in MODULES]
        shown = json.loads(self.call("ansible-doc", "--json", *names)[0])
        self.assertEqual(names, sorted(shown))
        for name, module in shown.items():
            (example,) = yaml.safe_load(module["examples"])
            options = module["doc"]["options"]
            self.assertLessEqual(set(example[name]), set(options))
            self.assertNotEqual({}, module["return"])
            for option, wanted in arguments.CONNECTION.items():
                del options[option]["description"]
                self.assertEqual(wanted, options[option])
