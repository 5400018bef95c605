"""RabbitMQ, memcached, MariaDB and PostgreSQL, as fixtures.

They take their usual ports, so use them inside ``base.SealedTestCase``::

    broker = self.useFixture(servers.RabbitMQ())
    broker.url                       # a transport_url
    broker.stop(); broker.start()    # keeps its data; kill() is a crash
    broker.create_vhost("name")      # a transport_url with nothing in it

    server = self.useFixture(servers.MariaDB())
    server.create_database("channel")    # a [database] connection
"""

import abc
import json
import os
import pathlib

import fixtures

from channelsvc.tests import daemon

USER = "openstack"
PASSWORD = "secret"  # reachable only inside the seal

#: The [oslo_messaging_rabbit] options that Kolla gives every service.
KOLLA_QUEUE_OPTIONS = {
    "rabbit_quorum_queue": True,
    "rabbit_transient_quorum_queue": True,
    "rabbit_stream_fanout": True,
    "rabbit_qos_prefetch_count": 1,
    "use_queue_manager": True,
}


def _installed(pattern: str, package: str) -> pathlib.Path:
    """Find a program that Debian keeps out of PATH."""
    found = sorted(pathlib.Path("/usr").glob(pattern))
    if not found:
        raise FileNotFoundError(f"/usr/{pattern}: install {package}")
    return found[-1]


class Server(fixtures.Fixture, abc.ABC):
    """A server whose data and log live in one directory."""

    default_port: int

    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int | None = None,
        directory: pathlib.Path | None = None,
    ) -> None:
        super().__init__()
        self.host = host
        self.port = port or self.default_port
        if directory:
            self.directory = directory

    @property
    @abc.abstractmethod
    def process(self) -> daemon.Daemon: ...

    @abc.abstractmethod
    def prepare(self) -> None:
        """Write what the server needs before its first start."""

    def _setUp(self) -> None:
        self.directory = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.addCleanup(self.kill)
        self.prepare()
        self.start()

    def launch(self) -> None:
        self.process.launch()

    def wait(self) -> None:
        self.process.wait()

    def start(self) -> None:
        self.launch()
        self.wait()

    def stop(self) -> None:
        self.process.stop(grace=90)

    def kill(self) -> None:
        self.process.kill()


class RabbitMQ(Server):
    """Debian's RabbitMQ, with its default settings."""

    default_port = 5672
    #: More lines for rabbitmq.conf.
    settings = ""

    @property
    def url(self) -> str:
        return f"rabbit://{USER}:{PASSWORD}@{self.host}:{self.port}/"

    @property
    def _environment(self) -> dict[str, str]:
        directory = str(self.directory)
        return {
            "HOME": directory,
            "LANG": "C.UTF-8",
            "ERL_EPMD_PORT": str(self.port + 10000),
            "RABBITMQ_DIST_PORT": str(self.port + 20000),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_CONF_ENV_FILE": "/dev/null",
            "RABBITMQ_CONFIG_FILE": f"{directory}/rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": f"{directory}/plugins",
            "RABBITMQ_MNESIA_BASE": f"{directory}/data",
            "RABBITMQ_LOG_BASE": directory,
            "RABBITMQ_LOGS": "-",
            # One scheduler that sleeps when idle, instead of spinning.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none"
            ),
        }

    def _program(self, name: str) -> pathlib.Path:
        # The wrappers in PATH switch to the system's account and data.
        folder = "bin" if name == "epmd" else "lib/rabbitmq/bin"
        return _installed(f"{folder}/{name}", "rabbitmq-server")

    @property
    def process(self) -> daemon.Daemon:
        return daemon.Daemon(
            "rabbitmq",
            [self._program("rabbitmq-server")],
            self.directory,
            self._environment,
            lambda: daemon.listening(self.host, self.port),
        )

    @property
    def _port_mapper(self) -> daemon.Daemon:
        """Erlang would otherwise start one that detaches and stays."""
        return daemon.Daemon(
            "epmd",
            [self._program("epmd")],
            self.directory,
            self._environment,
            lambda: daemon.listening("127.0.0.1", self.port + 10000),
        )

    def prepare(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {self.host}:{self.port}\n"
            f"load_definitions = {self.directory}/accounts.json\n"
            f"{self.settings}"
        )
        names = USER, "channelsvc"  # The second is the installation guide's.
        rights = {"vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
        accounts = {
            "vhosts": [{"name": "/"}],
            "users": [
                {"name": name, "password": PASSWORD, "tags": "administrator"}
                for name in names
            ],
            "permissions": [{"user": name, **rights} for name in names],
        }
        (self.directory / "accounts.json").write_text(json.dumps(accounts))

    def launch(self) -> None:
        self._port_mapper.start()
        super().launch()

    def stop(self) -> None:
        super().stop()
        self._port_mapper.kill()

    def kill(self) -> None:
        super().kill()
        self._port_mapper.kill()

    @property
    def control_command(self) -> list[str]:
        """The words that run rabbitmqctl against this server."""
        return [
            "env",
            *(f"{name}={value}" for name, value in self._environment.items()),
            str(self._program("rabbitmqctl")),
        ]

    def control(self, *arguments: str) -> str:
        """Run rabbitmqctl, as in ``control("list_queues", "name")``."""
        return daemon.run(*self.control_command, "--silent", *arguments)

    def create_vhost(self, name: str) -> str:
        """Make an empty virtual host and return its transport_url."""
        self.control("add_vhost", name)
        self.control("set_permissions", "-p", name, USER, ".*", ".*", ".*")
        return f"{self.url}{name}"


class StrictRabbitMQ(RabbitMQ):
    """RabbitMQ 4.2, set to refuse transient queues as 4.3 does by default."""

    settings = "deprecated_features.permit.transient_nonexcl_queues = false\n"
    prefix = pathlib.Path(__file__).parents[2] / ".cache" / "rabbitmq"

    @property
    def _environment(self) -> dict[str, str]:
        # It has its own Erlang, and Debian's is too old for it.
        path = f"{self.prefix}/lib/erlang/bin:{os.environ['PATH']}"
        return {**super()._environment, "PATH": path}

    def _program(self, name: str) -> pathlib.Path:
        folder = "erlang/bin" if name == "epmd" else "rabbitmq/sbin"
        program = self.prefix / "lib" / folder / name
        if not program.exists():
            raise FileNotFoundError(f"{program}: run tools/setup integration")
        return program


class Memcached(Server):
    default_port = 11211

    @property
    def address(self) -> str:
        """A value for ``memcached_servers``."""
        return f"{self.host}:{self.port}"

    @property
    def process(self) -> daemon.Daemon:
        return daemon.Daemon(
            "memcached",
            [
                # As root it would switch users, which a seal may not allow.
                *("unshare", "--map-user=65534", "--map-group=65534"),
                _installed("bin/memcached", "memcached"),
                f"--listen={self.host}",
                f"--port={self.port}",
                "--threads=1",
            ],
            self.directory,
            ready=lambda: daemon.listening(self.host, self.port),
        )

    def prepare(self) -> None:
        """It keeps nothing on disk."""


class MariaDB(Server):
    default_port = 3306
    #: More options for the server, which override the others.
    settings: tuple[str, ...] = ()

    @property
    def data(self) -> pathlib.Path:
        return self.directory / "data"

    @property
    def _options(self) -> list[str]:
        return [
            "--no-defaults",
            "--user=root",
            f"--datadir={self.data}",
            "--innodb-log-file-size=8M",
            "--innodb-flush-log-at-trx-commit=2",
            "--debug-no-sync",
        ]

    @property
    def process(self) -> daemon.Daemon:
        return daemon.Daemon(
            "mariadb",
            [
                _installed("sbin/mariadbd", "mariadb-server"),
                *self._options,
                f"--bind-address={self.host}",
                f"--port={self.port}",
                f"--init-file={self.directory}/account.sql",
                "--socket=mariadb.sock",
                "--skip-name-resolve",
                "--max-connections=500",
                *self.settings,
            ],
            self.directory,
            ready=lambda: daemon.succeeds(*self._client, "select 1"),
        )

    @property
    def _client(self) -> list[str]:
        return [
            "mariadb",
            "--no-defaults",
            "--protocol=tcp",
            f"--host={self.host}",
            f"--port={self.port}",
            f"--user={USER}",
            f"--password={PASSWORD}",
            "--skip-column-names",
            "--execute",
        ]

    def prepare(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / "account.sql").write_text(
            f"grant all on *.* to {USER} identified by '{PASSWORD}'"
            " with grant option;\n"
        )
        if not self.data.exists():
            daemon.run("mariadb-install-db", *self._options, "--skip-test-db")

    def execute(self, statements: str) -> str:
        return daemon.run(*self._client, statements)

    def url(self, database: str) -> str:
        address = f"{USER}:{PASSWORD}@{self.host}:{self.port}"
        return f"mysql+pymysql://{address}/{database}"

    def create_database(self, name: str, charset: str = "utf8mb4") -> str:
        """Make an empty database and return its URL."""
        self.execute(f"create database {name} character set {charset}")
        return self.url(name)


class PostgreSQL(Server):
    default_port = 5432

    @staticmethod
    def _program(name: str) -> list[str | pathlib.Path]:
        # It refuses to run as root. Under another uid in a user namespace
        # it can still reach a directory that only root may enter.
        return [
            "unshare",
            "--map-user=65534",
            "--map-group=65534",
            _installed(f"lib/postgresql/*/bin/{name}", "postgresql"),
        ]

    @property
    def process(self) -> daemon.Daemon:
        return daemon.Daemon(
            "postgresql",
            [
                *self._program("postgres"),
                *("-D", self.directory / "data"),
                *("-h", self.host, "-p", str(self.port)),
                *("-k", "", "-F"),  # no unix socket, no fsync
            ],
            self.directory,
            ready=lambda: daemon.succeeds(*self._client, "select 1"),
        )

    @property
    def _client(self) -> list[str | pathlib.Path]:
        return [
            *self._program("psql"),
            f"postgresql://{USER}@{self.host}:{self.port}/postgres",
            "--no-psqlrc",
            "--tuples-only",
            "--command",
        ]

    def prepare(self) -> None:
        daemon.run(
            *self._program("initdb"),
            f"--pgdata={self.directory}/data",
            f"--username={USER}",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C.UTF-8",
            "--no-sync",
        )

    def stop(self) -> None:
        # On SIGTERM it would wait for its clients to leave.
        self._shut_down("fast")

    def kill(self) -> None:
        # Its children are in sessions of their own, so let it end them.
        self._shut_down("immediate")

    def _shut_down(self, mode: str) -> None:
        if self.process.pid:
            daemon.run(
                *self._program("pg_ctl"),
                "stop",
                f"--pgdata={self.directory}/data",
                f"--mode={mode}",
            )
        self.process.kill()

    def execute(self, statement: str) -> str:
        return daemon.run(*self._client, statement)

    def url(self, database: str) -> str:
        address = f"{USER}@{self.host}:{self.port}"
        return f"postgresql+psycopg2://{address}/{database}"

    def create_database(self, name: str) -> str:
        """Make an empty database and return its URL."""
        self.execute(f"create database {name}")
        return self.url(name)
