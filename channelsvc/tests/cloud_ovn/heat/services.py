"""Heat on the controller, with the plugin installed as the manual says."""

import pathlib
import shutil
import string

import fixtures
from testtools import content

from channelsvc.sandbox import waiting
from channelsvc.tests import daemon, manual
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import infrastructure, wsgi

PAGE = "user/heat.rst"

#: What ``tools/setup`` has installed.
_CACHE = layout.CHECKOUT / ".cache/heat"
_BIN = _CACHE / "bin"
_SETTINGS = pathlib.Path("/etc/heat")
_PORT = 8004


class Heat(fixtures.Fixture):
    """heat-api and heat-engine, which borrow Nova's service account."""

    def _setUp(self):
        self._configure()
        infrastructure.DATABASE.create_database("heat", charset="utf8mb3")
        self.addCleanup(infrastructure.DATABASE.execute, "drop database heat")
        daemon.run(_BIN / "heat-manage", "db_sync")
        gunicorn = [f"{_BIN}/gunicorn"]
        processes = [
            wsgi.service(
                "heat-api",
                "heat.wsgi.api",
                _PORT,
                hosts.CONTROLLER,
                gunicorn,
            ),
            daemon.Daemon(
                "heat-engine",
                [_BIN / "heat-engine"],
                layout.LOG,
                ready=lambda: infrastructure.have_consumers(
                    "engine", "engine_worker"
                ),
            ),
        ]
        for process in processes:
            self._launch(process)
        for process in processes:
            process.wait()

    def _configure(self):
        # /etc is the cloud's own copy.
        (_SETTINGS / "plugins").mkdir(parents=True)
        self.addCleanup(shutil.rmtree, _SETTINGS)
        (plugin,) = manual.blocks(PAGE, "python")
        (_SETTINGS / "plugins/channels.py").write_text(plugin)
        template = pathlib.Path(__file__).with_name("heat.conf").read_text()
        (_SETTINGS / "heat.conf").write_text(
            string.Template(template).substitute(
                transport_url=infrastructure.broker().url,
                paste=_CACHE / "etc/heat/api-paste.ini",
            )
        )

    def _launch(self, process):
        process.log.unlink(missing_ok=True)
        self.addCleanup(process.kill)
        process.launch()
        tail = content.Content(
            content.UTF8_TEXT, lambda: [process.log_tail(40).encode()]
        )
        self.addDetail(process.name, tail)


class Stack:
    """One user's stack. An action returns at once; ``wait`` sees it end."""

    def __init__(self, user, name):
        self._user, self._name = user, name
        self._path = "/stacks"

    def _request(self, method, path="", body=None):
        root = f"http://controller:{_PORT}/v1/{self._user.project_id}"
        reply = self._user.session.request(
            root + self._path + path, method, json=body, raise_exc=False
        )
        if not reply.ok:
            raise Refused(reply.json()["error"]["message"])
        return reply

    def get(self, path=""):
        return next(iter(self._request("GET", path).json().values()))

    def create(self, template, **parameters):
        body = {"template": template, "parameters": parameters}
        reply = self._request("POST", "", body | {"stack_name": self._name})
        self._path += f"/{self._name}/{reply.json()['stack']['id']}"

    def update(self, template=None, **parameters):
        body = {"template": template} if template else {}
        self._request("PATCH", "", body | {"parameters": parameters})

    def delete(self):
        self._request("DELETE")

    def wait(self, action):
        """Return COMPLETE, or else why the action has failed."""

        def ended():
            stack = self.get("?resolve_outputs=false")
            return {
                f"{action}_COMPLETE": "COMPLETE",
                f"{action}_FAILED": stack["stack_status_reason"],
            }.get(stack["stack_status"])

        return waiting.until(ended, f"{action} of {self._name}", 240)

    def outputs(self):
        shown = self.get()["outputs"]
        return {each["output_key"]: each["output_value"] for each in shown}


class Refused(Exception):
    """Heat's API refused a request."""
