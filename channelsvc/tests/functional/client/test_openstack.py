"""The real ``openstack`` command, with each way of signing in."""

import http.server
import json
import os
import socket
import subprocess
import sys
import threading
import urllib.parse

from keystoneauth1 import fixture

from channelsvc.tests.unit.client import base
from channelsvc.tests.unit.conductor.base import new_id

PROJECT, SERVER, PORT = "ab" * 16, new_id(), new_id()


class Neighbours(http.server.BaseHTTPRequestHandler):
    """Just enough of Keystone, Nova and Neutron to look names up."""

    LISTS = {
        "/identity/v3/projects": ("projects", "carol", PROJECT),
        "/compute/v2.1/servers/detail": ("servers", "db", SERVER),
        "/compute/v2.1/servers": ("servers", "db", SERVER),
        "/network/v2.0/ports": ("ports", "eth0", PORT),
    }
    VERSIONS = {"identity": "v3", "compute": "v2.1", "network": "v2.0"}

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        token = fixture.V3Token(project_id="admin", project_name="operators")
        for kind, version in self.VERSIONS.items():
            url = f"{self.server.url}/{kind}/{version}"
            token.add_service(kind).add_standard_endpoints(public=url)
        token.add_service("channel").add_standard_endpoints(
            public=self.server.channel_url
        )
        self.answer(201, token)

    def do_GET(self):
        path = urllib.parse.urlsplit(self.path).path.rstrip("/")
        kind = path.split("/")[1]
        root = f"/{kind}/{self.VERSIONS[kind]}"
        if path in self.LISTS:
            key, name, id = self.LISTS[path]
            self.answer(200, {key: [{"id": id, "name": name}]})
        elif root.startswith(path):
            link = {"rel": "self", "href": self.server.url + root}
            version = {"id": self.VERSIONS[kind], "status": "CURRENT"}
            self.answer(200, {"version": version | {"links": [link]}})
        else:
            self.answer(404, {})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("X-Subject-Token", "admin")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


class OpenstackTest(base.ApiTestCase):
    def openstack(self, line, stdin="", **variables):
        home = self.temp_dir()
        return subprocess.run(
            [sys.executable, "-m", "openstackclient.shell", *line.split()],
            env={"HOME": home, "PATH": os.defpath} | variables,
            cwd=home,
            input=stdin,
            capture_output=True,
            text=True,
        )

    def succeeds(self, line, **variables):
        done = self.openstack(f"channel {line} -f json", **variables)
        self.assertEqual((0, ""), (done.returncode, done.stderr))
        return json.loads(done.stdout)

    def token(self, token="admin", url=None):
        return {
            "OS_AUTH_TYPE": "admin_token",
            "OS_ENDPOINT": url or self.url,
            "OS_TOKEN": token,
        }

    def test_clouds_yaml_and_a_secret_from_standard_input(self):
        auth = {"endpoint": self.url, "token": "admin"}
        cloud = {"auth_type": "admin_token", "auth": auth}
        done = self.openstack(
            f"--debug channel create web {base.WEB} --signing-secret-file -",
            stdin="hunter2\n",
            OS_CLOUD="channel",
            OS_CLIENT_CONFIG_FILE=self.write_file(
                json.dumps({"clouds": {"channel": cloud}})
            ),
        )
        self.assertEqual(0, done.returncode, done.stderr)
        self.assertTrue(self.admin.channels.find("web").signed)
        self.assertNotIn("hunter2", done.stdout + done.stderr)

    def test_a_manifest_through_a_pipe_in_an_ascii_locale(self):
        web = self.offer(description="é")
        plain = {"LC_ALL": "C", "PYTHONUTF8": "0", **self.token()}
        text = self.openstack("channel export", **plain).stdout
        self.admin.channels.delete(web.id)
        done = self.openstack("channel apply -", stdin=text, **plain)
        self.assertEqual((0, ""), (done.returncode, done.stderr))
        self.assertEqual("é", self.admin.channels.find("web").description)

    def test_variables(self):
        self.offer("app")
        self.report(full=True)
        binding = self.succeeds("bind app blue --wait", **self.token("alice"))
        self.assertEqual("IDLE", binding["status"])

    def test_the_catalogue_and_other_services_names(self):
        server = http.server.HTTPServer(("127.0.0.1", 0), Neighbours)
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.channel_url = self.url
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        keystone = {
            "OS_AUTH_URL": f"{server.url}/identity/v3",
            "OS_USER_ID": "root",
            "OS_PASSWORD": "password",
            "OS_PROJECT_ID": "admin",
        }
        rpc = {"bus": "b", "exchange": "e", "topic": "t"}
        self.offer("guest", protocol="rpc", backends=[], rpc=rpc)
        binding = self.succeeds(
            "bind guest --server db blue --port eth0", **keystone
        )
        self.assertEqual(
            (SERVER, [PORT]), (binding["server_id"], binding["port_ids"])
        )
        done = self.openstack(
            "channel add project guest carol nobody operators", **keystone
        )
        self.assertEqual(
            "1 of 3 failed: 'nobody': No project has the name or id "
            "'nobody'\n",
            done.stderr,
        )
        self.assertEqual(
            [PROJECT, "admin"], self.admin.channels.find("guest").shared_with
        )

    def test_failures_are_one_line(self):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
            for line, variables, status, phrase in (
                ("list", self.token(url=nowhere), 1, "Connection refused"),
                ("list", self.token("wrong"), 1, "HTTP 401"),
                ("list --limit x", self.token(), 2, "'x' is not a whole"),
                ("list --os-channel-api-version 1.99", self.token(), 1, "406"),
            ):
                done = self.openstack(f"channel {line}", **variables)
                self.assertEqual((status, ""), (done.returncode, done.stdout))
                self.assertEqual(1, done.stderr.count("\n"), done.stderr)
                self.assertIn(phrase, done.stderr)
