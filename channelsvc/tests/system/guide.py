"""Installing the service in a container, by a checkout's own guide.

::

    host = self.useFixture(guide.CloudHost(database, broker, networks))
    host.install(checkout)       # pip and the units; again for an upgrade
    host.configure()
    host.start()

The commands and files are read from that checkout's doc/source/install. Only
Keystone and Neutron are replaced, by a token file and an inventory file.
"""

import configparser
import pathlib
import re
import shlex
import shutil
import textwrap

import requests
import yaml

from channelsvc.sandbox import waiting
from channelsvc.tests import daemon, servers
from channelsvc.tests.system import container, dependencies

SOURCE = "/root/channelsvc"
"""Where the checkout is in the container."""
VENV = "/opt/channelsvc"
URL = "http://127.0.0.1:9797"
TOKEN = "admin-token"

# The container has the machine's packages already, and no sudo.
_PRELUDE = """
apt() { :; }
sudo() { setpriv --reuid="$2" --regid="$2" --init-groups "${@:3}"; }
"""

_BLOCK = re.compile(
    r"^( *)(?:\.\. code-block::.*|(?! *\.\. ).*::)\n\n((?:\1 +.*\n|\n)+)",
    re.MULTILINE,
)


class Host(container.Container):
    """A container in which an operator follows the manual."""

    #: The page that installs the code, under doc/source.
    PAGE: str

    def __init__(self, networks):
        super().__init__(dependencies.CACHE)
        self.networks = networks

    def copy(self, checkout):
        """Make ``checkout`` the one that commands and files come from."""
        self.checkout = pathlib.Path(checkout)
        prepared = dependencies.prepare(self.checkout)
        self._wheels = prepared / "wheels"
        shutil.rmtree(self.path(SOURCE), ignore_errors=True)
        shutil.copytree(
            self.checkout,
            self.path(SOURCE),
            ignore=shutil.ignore_patterns(".*", "__pycache__", "build"),
        )
        [libraries] = prepared.glob("venv/lib/python*/site-packages")
        venv = self.path(VENV)
        site = venv / libraries.relative_to(prepared / "venv")
        site.mkdir(parents=True, exist_ok=True)
        (site / "dependencies.pth").write_text(f"{libraries}\n")
        (venv / "bin").mkdir(exist_ok=True)
        shutil.copy(prepared / "venv/bin/openstack", venv / "bin")

    def commands(self, page, containing):
        """Return the one block of commands on a page that has some text."""
        text = (self.checkout / "doc/source" / page).read_text()
        [block] = (
            textwrap.dedent(block)
            for _, block in _BLOCK.findall(text)
            if containing in block
        )
        return block

    def file(self, name):
        """Return one of the guide's files, with its capitals filled in."""
        text = (self.checkout / "doc/source/install/files" / name).read_text()
        for word, value in {
            "MANAGEMENT_ADDRESS": "127.0.0.1",
            "NEUTRON_HOST_NAME": container.HOSTNAME,
            "RABBIT_PASS": servers.PASSWORD,
        }.items():
            text = text.replace(word, value)
        return text

    def type(self, script):
        """Run commands as the operator does: as root, in the checkout."""
        return self.run(
            f"{_PRELUDE}cd {SOURCE}\n{script}",
            PIP_NO_INDEX="1",
            PIP_FIND_LINKS=str(self._wheels),
            OS_AUTH_TYPE="admin_token",
            OS_TOKEN=TOKEN,
            OS_ENDPOINT=URL,
        )

    def follow(self, page, containing):
        """Run the one block of commands on a page that has some text."""
        return self.type(self.commands(page, containing))

    def install(self, checkout=dependencies.CHECKOUT):
        """Install the code and the units on a new host."""
        self.copy(checkout)
        self.follow(self.PAGE, "-m venv /opt/channelsvc\n")
        self.type(self.file("units.sh"))

    def set_options(self, name, **groups):
        """Change a file in /etc/channelsvc, keeping its owner and mode."""
        path = self.path(f"/etc/channelsvc/{name}")
        options = configparser.RawConfigParser(default_section="")
        options.read_string(path.read_text())
        options.read_dict(groups)
        with path.open("w") as file:
            options.write(file)

    def write_yaml(self, path, content):
        draft = self.path(f"{path}.new")
        draft.write_text(yaml.safe_dump(content))
        draft.replace(self.path(path))

    def write_identities(self, directory):
        """Stand in for Keystone and Neutron."""
        roles = ["admin", "manager", "member", "reader"]
        admin = {"user_id": "admin", "project_id": "admin", "roles": roles}
        self.write_yaml(f"{directory}/tokens.yaml", {"tokens": {TOKEN: admin}})
        self.write_yaml(
            f"{directory}/inventory.yaml",
            {"networks": [each.inventory() for each in self.networks]},
        )

    def api(self, method, path, body=None, version="1.0"):
        """Call the API as an admin, and return the decoded body."""
        response = requests.request(
            method,
            f"{URL}/v1{path}",
            json=body,
            headers={
                "X-Auth-Token": TOKEN,
                "OpenStack-API-Version": f"channel {version}",
            },
            timeout=60,
        )
        assert response.ok, f"{response.status_code}: {response.text}"
        return response.json() if response.content else None

    def wait_until_ready(self):
        """Wait until the API has every network, and a live agent."""
        waiting.until(
            lambda: (
                len(self.api("GET", "/networks")["networks"])
                == len(self.networks)
                and any(
                    a["alive"] for a in self.api("GET", "/agents")["agents"]
                )
            ),
            "the networks and the agent",
            daemon.PATIENCE,
        )


class CloudHost(Host):
    """A controller and a compute host in one, as install/cloud.rst has them.

    :param database: a ``servers.MariaDB``.
    :param broker: a ``servers.RabbitMQ``.
    """

    PAGE = "install/cloud.rst"

    def __init__(self, database, broker, networks):
        super().__init__(networks)
        self.database = database
        self.broker = broker

    def on_broker(self, script):
        """Run commands that use ``rabbitmqctl``."""
        control = shlex.join(self.broker.control_command)
        function = f'rabbitmqctl() {{ {control} "$@"; }}'
        return daemon.run("bash", "-ec", f"{function}\n{script}")

    def configure(self):
        """Create the database, and write /etc/channelsvc."""
        self.database.execute(self.file("database.sql"))
        self.addCleanup(
            self.database.execute, "drop database if exists channelsvc"
        )
        for name in ("channelsvc.conf", "agent.conf", "bridge.conf"):
            self.path(f"/etc/channelsvc/{name}").write_text(self.file(name))
        self.write_identities("/etc/channelsvc")
        self.set_options(
            "channelsvc.conf",
            api={
                "auth_strategy": "static",
                "token_file": "/etc/channelsvc/tokens.yaml",
            },
            inventory={
                "driver": "static",
                "file": "/etc/channelsvc/inventory.yaml",
                "notification_topic": "",
            },
        )

    def start(self):
        """Create the schema, and start the six units that all hosts need."""
        self.follow(self.PAGE, "db sync")
        self.follow(self.PAGE, "enable --now channelsvc-api")
        self.follow(self.PAGE, "enable --now channelsvc-agent")
        self.wait_until_ready()


class StandaloneHost(Host):
    """The one host of install/standalone.rst."""

    PAGE = "install/standalone.rst"

    def start(self):
        """Start the unit, with its token and inventory files in place."""
        self.write_identities("/var/lib/channelsvc")
        self.path("/var/lib/channelsvc/tokens.yaml").chmod(0o600)
        self.follow(self.PAGE, "enable --now")
        self.wait_until_ready()
