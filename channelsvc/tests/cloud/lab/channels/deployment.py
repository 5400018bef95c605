"""Installing the service on both hosts, from the install guide's own files.

Each host runs an API, a conductor, a proxy and a gateway agent. The public
endpoint is ``channelsvc-api`` on the controller, and the internal endpoint is
the WSGI application under gunicorn on the other host.
"""

from channelsvc.sandbox import waiting
from channelsvc.tests import daemon, servers
from channelsvc.tests.cloud.lab import layout, releases
from channelsvc.tests.cloud.lab.channels import units
from channelsvc.tests.cloud.lab.machines import hosts
from channelsvc.tests.cloud.lab.openstack import accounts, infrastructure, wsgi

_INSTALLED = layout.STATE / "installed"
_SETTINGS = "/etc/channelsvc/channelsvc.conf"
_KEYS = "/var/lib/channelsvc/fernet-keys"
#: Each file in /etc/channelsvc, and the guide's files that make it up.
_CONFIGURATION = {
    "channelsvc.conf": ["channelsvc.conf"],
    "agent.conf": ["agent.conf", "gateway.conf"],
    "bridge.conf": ["bridge.conf"],
}


def _stages() -> list[list[daemon.Daemon]]:
    """Return the processes, in groups that each need the ones before."""

    def everywhere(part: str) -> list[daemon.Daemon]:
        return [units.Unit(part, host) for host in hosts.ALL]

    application = wsgi.service(
        "channelsvc-api",
        "channelsvc.wsgi.api",
        9797,
        hosts.GATEWAY,
        [*units.confinement("api"), f"{layout.SERVICE_BIN}/gunicorn"],
    )
    return [
        [
            application,
            units.Unit("api", hosts.CONTROLLER),
            units.Unit("bridge", hosts.CONTROLLER),
            *everywhere("conductor"),
            *everywhere("proxy"),
            *everywhere("relay"),
        ],
        everywhere("agent"),
        everywhere("haproxy"),
    ]


def services() -> dict[str, daemon.Daemon]:
    return {each.name: each for stage in _stages() for each in stage}


def on_controller(*command: str, check: bool = True) -> str:
    """Run one of the service's commands as the service's user.

    :param check: false to return its output whatever its exit status.
    """
    return hosts.CONTROLLER.shell(
        '"$@"' if check else '"$@" || true',
        *units.confinement("api"),
        command[0],
        f"--config-file={_SETTINGS}",
        *command[1:],
    )


def start() -> None:
    """Install the service if need be, and start whatever is not running."""
    if not _INSTALLED.exists():
        _install()
    for stage in _stages():
        for process in stage:
            process.launch()
        for process in stage:
            process.wait()
    waiting.until(_agents_alive, "both agents to report", daemon.PATIENCE)


def _agents_alive() -> bool:
    agents = accounts.user("admin").channel.get("/agents")
    return sum(agent["alive"] for agent in agents) == len(hosts.ALL)


def _filled(name: str, host: hosts.Host) -> str:
    text = (layout.GUIDE_FILES / name).read_text()
    for placeholder, value in {
        "CHANNEL_DBPASS": servers.PASSWORD,
        "CHANNEL_PASS": servers.PASSWORD,
        "RABBIT_PASS": servers.PASSWORD,
        "MANAGEMENT_ADDRESS": host.address,
        "NEUTRON_HOST_NAME": host.name,
        "PUBLIC_URL": "http://controller:9797",
        "INTERNAL_URL": "http://gateway:9797",
    }.items():
        text = text.replace(placeholder, value)
    return text


def _install() -> None:
    login = accounts.user("admin").environment
    daemon.run(
        *("env", *(f"{name}={value}" for name, value in login.items())),
        *("bash", "-ec", _filled("keystone.sh", hosts.CONTROLLER)),
    )
    accounts.user("admin").session.invalidate()  # The catalogue has changed.
    infrastructure.DATABASE.execute(_filled("database.sql", hosts.CONTROLLER))
    for host in hosts.ALL:
        host.shell(
            # These hosts have no systemd to tell of the units.
            f'cd "$1"; systemctl() {{ :; }}\n{_filled("units.sh", host)}',
            str(layout.CHECKOUT),
        )
        for name, parts in _CONFIGURATION.items():
            text = "\n".join(_filled(part, host) for part in parts)
            (host.root / "etc/channelsvc" / name).write_text(
                text + releases.current().settings
            )
    on_controller("channelsvc-manage", "db", "sync")
    hosts.CONTROLLER.run("cp", "-aT", _KEYS, f"{hosts.GATEWAY.root}{_KEYS}")
    _INSTALLED.touch()
