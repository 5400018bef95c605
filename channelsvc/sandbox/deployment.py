"""A real ``channelsvc-standalone``, with users and a CLI to talk to it."""

from collections.abc import Iterable, Mapping
import os
import pathlib
import secrets
import socket
import subprocess
import sysconfig
import urllib.request

from channelsvc.sandbox import seal, waiting
from channelsvc.sandbox.topology import TenantNetwork
from channelsvc.standalone.settings import write_yaml

#: Each user works in the project of the same name.
ROLES = {
    "admin": ["admin", "manager", "member", "reader"],
    "alice": ["member", "reader"],
    "bob": ["member", "reader"],
}
_SCRIPTS = sysconfig.get_path("scripts")


class DeploymentError(Exception):
    """The service did not start."""


class Deployment:
    """The service's files, in one directory, and its process."""

    def __init__(
        self,
        directory: str,
        networks: Iterable[TenantNetwork],
        extra_config: str = "",
    ) -> None:
        seal.require()
        self.directory = pathlib.Path(directory)
        self.state_path = self.directory / "state"
        self.config_file = self.directory / "channelsvc.conf"
        self.inventory_file = self.directory / "inventory.yaml"
        self.token_file = self.directory / "tokens.yaml"
        self.log_file = self.directory / "standalone.log"
        self.tokens = {user: secrets.token_hex(16) for user in ROLES}
        self.process: subprocess.Popen[bytes] | None = None
        with (
            socket.create_server(("127.0.0.1", 0)) as probe,
            socket.create_server(("127.0.0.1", 0)) as second,
        ):
            port, proxy_port = probe.getsockname()[1], second.getsockname()[1]
        self.proxy_address = "127.0.0.1", proxy_port
        self.url = f"http://127.0.0.1:{port}"
        self.config_file.write_text(
            f"[DEFAULT]\nhost = sandbox\nstate_path = {self.state_path}\n"
            f"[api]\nport = {port}\ntoken_file = {self.token_file}\n"
            f"[proxy]\nport = {proxy_port}\n"
            f"[inventory]\nfile = {self.inventory_file}\n{extra_config}"
        )
        self._write_users()
        self.write_inventory(network.inventory() for network in networks)

    def _write_users(self) -> None:
        users = {
            token: {"user_id": user, "project_id": user, "roles": ROLES[user]}
            for user, token in self.tokens.items()
        }
        clouds = {
            user: {
                "auth_type": "admin_token",
                "auth": {"endpoint": self.url, "token": token},
            }
            for user, token in self.tokens.items()
        }
        write_yaml(self.token_file, {"tokens": users})
        write_yaml(self.directory / "clouds.yaml", {"clouds": clouds})

    def write_inventory(
        self, networks: Iterable[Mapping[str, object]]
    ) -> None:
        write_yaml(self.inventory_file, {"networks": list(networks)})

    def environment(self, user: str) -> dict[str, str]:
        """Return an environment in which ``openstack`` acts as ``user``."""
        kept = {k: v for k, v in os.environ.items() if not k.startswith("OS_")}
        return kept | {
            "OS_CLOUD": user,
            "OS_CLIENT_CONFIG_FILE": str(self.directory / "clouds.yaml"),
            "PATH": f"{_SCRIPTS}:{os.environ['PATH']}",
            "XDG_CACHE_HOME": str(self.directory / "cache"),
        }

    def openstack(
        self, user: str, *arguments: str
    ) -> subprocess.CompletedProcess[str]:
        """Run the real command line client."""
        return subprocess.run(
            ["openstack", *arguments],
            env=self.environment(user),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def command(self, program: str, *arguments: str) -> list[str]:
        """Return the command line of ``channelsvc-PROGRAM`` here."""
        path = os.path.join(_SCRIPTS, f"channelsvc-{program}")
        return [path, f"--config-file={self.config_file}", *arguments]

    def start(self) -> None:
        """Start the service, and wait until its API answers."""
        with self.log_file.open("ab") as log:
            self.process = process = subprocess.Popen(
                self.command("standalone"),
                env=self.environment("admin"),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

        def healthy() -> bool:
            if process.poll() is not None:
                raise DeploymentError(
                    f"channelsvc-standalone exited:\n{self.log_tail()}"
                )
            with urllib.request.urlopen(f"{self.url}/healthcheck", timeout=10):
                return True

        waiting.until(healthy, "the API to answer", timeout=120)

    def kill(self) -> None:
        """End the service with ``kill -9``, leaving its data plane."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def log_tail(self) -> str:
        lines = self.log_file.read_text(errors="replace").splitlines()
        return "\n".join(lines[-40:])
