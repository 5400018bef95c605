"""The cloud's users, and REST calls made with their real tokens."""

import functools
import os
import subprocess
from typing import Any

from keystoneauth1 import adapter, session
from keystoneauth1.identity import v3

from channelsvc.tests import servers
from channelsvc.tests.cloud.lab import layout

TENANTS = ("alice", "bob")
SERVICE_USERS = ("neutron", "nova", "channelsvc")
#: The projects of those users who have none of their own name.
_PROJECTS = dict.fromkeys(SERVICE_USERS, "service") | {"auditor": "alice"}

Json = dict[str, Any]


class Api:
    """One service, as one user. A reply that is an error raises."""

    def __init__(self, client: adapter.Adapter, prefix: str = "") -> None:
        self.client = client
        self.prefix = prefix

    def call(self, method: str, path: str, body: Json | None = None) -> Any:
        """Return what the reply wraps, such as the list in {"ports": []}."""
        reply = self.client.request(self.prefix + path, method, json=body)
        if not reply.content:
            return None
        content = reply.json()
        keys = [key for key in content if not key.endswith("links")]
        return content[keys[0]] if len(keys) == 1 else content

    def get(self, path: str) -> Any:
        return self.call("GET", path)

    def create(self, kind: str, /, **fields: Any) -> Any:
        path = f"/{kind.replace('_', '-')}s"
        return self.call("POST", path, {kind: fields})

    def update(self, kind: str, identifier: str, /, **fields: Any) -> Any:
        method = "PATCH" if self.client.service_type == "channel" else "PUT"
        return self.call(method, f"/{kind}s/{identifier}", {kind: fields})

    def delete(self, path: str) -> None:
        self.call("DELETE", path)


class User:
    def __init__(self, name: str) -> None:
        self.name = name
        self.project_name = _PROJECTS.get(name, name)
        # With Bob on the internal endpoints, each test uses both APIs.
        self.interface = "internal" if name == "bob" else "public"
        self.session = session.Session(
            v3.Password(
                layout.KEYSTONE_URL,
                username=name,
                password=servers.PASSWORD,
                project_name=self.project_name,
                user_domain_id="default",
                project_domain_id="default",
            ),
            timeout=120,
        )
        self.identity = self._api("identity")
        self.network = self._api("network", "/v2.0")
        self.compute = self._api("compute")
        self.placement = self._api("placement")
        self.channel = self._api("channel", "/v1", "latest")

    def _api(
        self, service_type: str, prefix: str = "", version: str | None = None
    ) -> Api:
        client = adapter.Adapter(
            self.session,
            service_type=service_type,
            interface=self.interface,
            default_microversion=version,
        )
        return Api(client, prefix)

    @property
    def project_id(self) -> str:
        return str(self.session.get_project_id())

    @property
    def environment(self) -> dict[str, str]:
        """What an openrc file would set."""
        return {
            "OS_AUTH_URL": layout.KEYSTONE_URL,
            "OS_USERNAME": self.name,
            "OS_PASSWORD": servers.PASSWORD,
            "OS_PROJECT_NAME": self.project_name,
            "OS_USER_DOMAIN_ID": "default",
            "OS_PROJECT_DOMAIN_ID": "default",
            "OS_INTERFACE": self.interface,
        }

    def openstack(self, *words: str) -> subprocess.CompletedProcess[str]:
        """Run the real command line client."""
        return subprocess.run(
            ["openstack", *words],
            env=os.environ | self.environment,
            capture_output=True,
            text=True,
        )


@functools.cache
def user(name: str) -> User:
    """Return a user who keeps their token between calls."""
    return User(name)
