"""Trove, Swift and a registry on the controller, and a guest of Trove's."""

import base64
import functools
import pathlib
import shutil
import string

import fixtures
from testtools import content
import yaml

from channelsvc.tests import daemon, jobs, manual, servers
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.openstack import (
    accounts,
    glance,
    infrastructure,
    wsgi,
)
from channelsvc.tests.cloud_ovn.trove import engine, images

#: What ``tools/trove`` has fetched.
CACHE = layout.CHECKOUT / ".cache/trove"
HOW_TO = manual.PAGES / "jobs/trove"
VERSION = "10.11"
API_PORT = 8779

_BIN = CACHE / "bin"
_ETC = pathlib.Path(__file__).with_name("etc")
_JOBS = pathlib.Path(jobs.__file__).parent
_SETTINGS = pathlib.Path("/etc/trove")
_SERVERS = pathlib.Path("/var/lib/channelsvc/guests")
_STORAGE_PORTS = {"object": 6200, "container": 6201, "account": 6202}


def _filled(template, **values):
    return string.Template(template.read_text()).substitute(values)


class Trove(fixtures.Fixture):
    """It starts them all side by side; ``wait`` returns once they serve."""

    def _setUp(self):
        self.directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self._processes = []
        self._add_account()
        self._configure()
        self._launch(
            "registry",
            *("docker-registry", "serve", _ETC / "registry.yml"),
            ready=lambda: daemon.listening(layout.BACKEND_ADDRESS, 5000),
        )
        self._launch_swift()
        self._make_database()
        for part in "conductor", "taskmanager":
            queue = "trove-conductor" if part == "conductor" else part
            self._launch(
                f"trove-{part}",
                _BIN / f"trove-{part}",
                ready=functools.partial(infrastructure.have_consumers, queue),
            )
        self._launch(
            "trove-api",
            _BIN / "trove-api",
            ready=lambda: wsgi.answers(API_PORT),
        )

    def wait(self):
        for process in self._processes:
            process.wait()
        scripts = {f"usr/local/bin/{x.name}": x for x in _ETC.glob("[dh]*.sh")}
        images.push(
            "mariadb", VERSION, scripts, Entrypoint=["docker-entrypoint.sh"]
        )
        (program,) = CACHE.glob("trove-*/backup")
        images.push(
            "db-backup-mariadb",
            VERSION,
            {"opt/trove/backup": program},
            WorkingDir="/opt/trove/backup",
        )

    def configure_guests(self, channel_id):
        name = "trove-guestagent.conf"
        text = (_ETC / name).read_text() + (HOW_TO / name).read_text()
        (_SETTINGS / name).write_text(
            text.replace("SHORT_ID", channel_id[:13])
        )

    def boot(self, guest, channel_id):
        """Do what a hypervisor and cloud-init would; return the agent."""
        root = self.directory / "guest"
        root.mkdir()
        daemon.run("cp", "-a", "/etc", root)
        for name in "trove", "mysql", "channelsvc":
            shutil.rmtree(root / "etc" / name)
        (root / "etc/hosts").write_text("127.0.0.1 localhost controller\n")
        user_data = guest.run(
            *("curl", "-fsS", "--retry", "30", "--retry-all-errors"),
            *("--retry-delay", "1"),
            "http://169.254.169.254/openstack/latest/user_data",
        )
        for file in yaml.safe_load(user_data)["write_files"]:
            path = root / file["path"].lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            data = file["content"].encode()
            with path.open("ab" if file.get("append") else "wb") as opened:
                encoded = file.get("encoding") == "b64"
                opened.write(base64.b64decode(data) if encoded else data)
        links = _SERVERS / guest.instance_id
        links.mkdir()
        self.addCleanup(shutil.rmtree, links)
        return self._launch(
            "trove-guest",
            *guest.command("unshare", "--mount", "--pid", "--mount-proc"),
            *("--fork", "--kill-child", _ETC / "boot.sh"),
            *(root, links, channel_id, _BIN, engine.__file__),
        )

    def _launch(self, name, *command, ready=lambda: True):
        process = daemon.Daemon(name, command, layout.LOG, ready=ready)
        process.log.unlink(missing_ok=True)
        self.addCleanup(process.kill)
        process.launch()
        self._processes.append(process)
        tail = content.Content(
            content.UTF8_TEXT, lambda: [process.log_tail(25).encode()]
        )
        self.addDetail(name, tail)
        return process

    def _add_account(self):
        keystone = accounts.user("admin").identity
        names = {"name": "trove", "domain_id": "default"}
        project = keystone.create("project", **names)["id"]
        self.addCleanup(keystone.delete, f"/projects/{project}")
        user = keystone.create("user", password=servers.PASSWORD, **names)
        self.addCleanup(keystone.delete, f"/users/{user['id']}")
        (role,) = keystone.get("/roles?name=admin")
        grant = f"/projects/{project}/users/{user['id']}/roles/{role['id']}"
        keystone.call("PUT", grant)
        self.project_id = project

    def _configure(self):
        # /etc is the cloud's own copy.
        hosts = pathlib.Path("/etc/hosts")
        self.addCleanup(hosts.write_text, hosts.read_text())
        names = "swift.example.com registry.example.com"
        with hosts.open("a") as file:
            file.write(f"{layout.BACKEND_ADDRESS} {names}\n")
        (_SETTINGS / "cloudinit").mkdir(parents=True)
        self.addCleanup(shutil.rmtree, _SETTINGS)
        shutil.copy(HOW_TO / "mariadb.cloudinit", _SETTINGS / "cloudinit")
        paste = CACHE / "etc/trove/api-paste.ini"
        own = (HOW_TO / "trove.conf").read_text()
        login = f"{servers.USER}:{servers.PASSWORD}"
        (_SETTINGS / "trove.conf").write_text(
            _filled(_ETC / "trove.conf", paste=paste)
            + own.replace("trove:RABBIT_PASS", login)
        )

    def _make_database(self):
        infrastructure.DATABASE.create_database("trove", charset="utf8mb3")
        self.addCleanup(infrastructure.DATABASE.execute, "drop database trove")
        manage = functools.partial(daemon.run, _BIN / "trove-manage")
        manage("db_sync")
        manage("datastore_update", "mariadb", "")
        manage(
            *("datastore_version_update", "mariadb", VERSION, "mariadb"),
            *(glance.IMAGE["id"], "", "1"),
        )

    def _launch_swift(self):
        root = self.directory / "swift"
        (root / "devices/disk").mkdir(parents=True)
        shutil.copy(_JOBS / "etc/swift.conf", root)
        node = _BIN / "python", "-I", _JOBS / "swift_node.py", root
        rings = (f"{kind}:{port}" for kind, port in _STORAGE_PORTS.items())
        daemon.run(*node, "rings", *rings)
        for kind, port in (_STORAGE_PORTS | {"proxy": 8080}).items():
            template, address = _JOBS / "etc/swift-storage.conf", "127.0.0.1"
            if kind == "proxy":
                template = _ETC / "swift-proxy.conf"
                address = layout.BACKEND_ADDRESS
            config = root / f"{kind}.conf"
            config.write_text(
                _filled(template, root=root, kind=kind, port=port)
            )
            self._launch(
                f"swift-{kind}",
                *(*node, kind, config),
                ready=functools.partial(daemon.listening, address, port),
            )
