"""Turns the names of objects into ids.

An id is taken as it is, with no request: the object may be gone, and a
standalone service has no Keystone, Neutron or Nova to ask.
"""

import argparse
import collections
from collections.abc import Callable, Sequence
import functools
import re
from typing import TYPE_CHECKING, Any
import uuid

from keystoneauth1 import exceptions as keystone_errors
from openstack import exceptions as sdk_errors
from osc_lib import exceptions

from channelclient import errors

if TYPE_CHECKING:
    from channelclient.collection import Findable

_PROJECT_ID = re.compile(r"[0-9a-fA-F]{32}")


def add_name_argument(
    parser: argparse.ArgumentParser, kind: str, **options: Any
) -> None:
    """Add the positional argument that names an object of one kind."""
    help = f"{kind.title()} (name or ID)"
    parser.add_argument(kind, metavar=f"<{kind}>", help=help, **options)


def add_project_flags(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument(
        "--project", metavar="<project>", help=f"{help} (name or ID)"
    )
    add_domain_flag(parser)


def add_project_argument(
    parser: argparse.ArgumentParser, **options: Any
) -> None:
    add_name_argument(parser, "project", **options)
    add_domain_flag(parser)


def add_domain_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--project-domain",
        metavar="<project-domain>",
        help="The domain of the project (name or ID), where several "
        "projects have its name",
    )


class Cloud:
    """The services around the channel service, where there are any."""

    def __init__(self, client_manager: Any) -> None:
        self._clients = client_manager

    def project_option(self, args: argparse.Namespace) -> str | None:
        """Return the id of ``--project``, if it was given."""
        if args.project is None:
            return None
        return self.project(args.project, args.project_domain)

    def own_project(self) -> str:
        token = self._clients.auth_ref
        if token is None or token.project_id is None:
            raise exceptions.CommandError(
                "Name the project: only a Keystone token that is scoped to "
                "one says which is yours"
            )
        return str(token.project_id)

    def project(self, name: str, domain: str | None = None) -> str:
        # An unset shell variable must not turn into "no filter".
        if not name:
            raise exceptions.CommandError("The project must not be empty")
        token = self._clients.auth_ref
        if token is None:
            return name
        if _PROJECT_ID.fullmatch(name):
            return name.lower()
        # Keystone lets few users list projects, but all know their own.
        if domain is None and name in (token.project_id, token.project_name):
            return str(token.project_id)

        def find(cloud: Any) -> Any:
            scope = {}
            if domain is not None:
                scope["domain_id"] = cloud.identity.find_domain(
                    domain, ignore_missing=False
                ).id
            return cloud.identity.find_project(name, **scope)

        return self._ask("project", name, find)

    def project_names(self) -> dict[str, str]:
        """Return, by id, the names that :meth:`project` takes back to it."""
        token = self._clients.auth_ref
        if token is None:
            return {}
        try:
            every = self._clients.sdk_connection.identity.projects()
            names = {each.id: each.name for each in every}
        except sdk_errors.ForbiddenException:
            names = {}
        counts = collections.Counter(names.values())
        if token.project_id and not names:
            names[token.project_id] = token.project_name
        return {
            id: name
            for id, name in names.items()
            if name and counts[name] < 2 and not _PROJECT_ID.fullmatch(name)
        }

    def public_urls(self, services: Sequence[str]) -> dict[str, list[str]]:
        """Return the region's public endpoints, by service type.

        :param services: the only types to return; empty means all.
        """
        token = self._clients.auth_ref
        if token is None or not token.has_service_catalog():
            raise exceptions.CommandError(
                "--from-catalog needs a Keystone token that has a catalog"
            )
        urls: dict[str, list[str]] = {}
        types: Sequence[str | None] = services
        for wanted in types or [None]:
            found = token.service_catalog.get_endpoints_data(
                service_type=wanted,
                interface="public",
                region_name=self._clients.region_name or None,
            )
            if wanted is not None and not (wanted and any(found.values())):
                raise exceptions.CommandError(
                    f"The catalog has no public endpoint of type {wanted!r}"
                )
            for service, endpoints in found.items():
                urls[service] = [each.catalog_url for each in endpoints]
        return urls

    def server(self, name: str) -> str:
        return as_uuid(name) or self._ask(
            "server", name, lambda cloud: cloud.compute.find_server(name)
        )

    def port(self, name: str, network_id: str | None) -> str:
        return self._in_neutron("port", name, network_id=network_id)

    def subnet(self, name: str, network_id: str | None) -> str:
        return self._in_neutron("subnet", name, network_id=network_id)

    def _in_neutron(self, kind: str, name: str, **scope: str | None) -> str:
        def find(cloud: Any) -> Any:
            return getattr(cloud.network, f"find_{kind}")(name, **scope)

        return as_uuid(name) or self._ask(kind, name, find)

    def _ask(self, kind: str, name: str, find: Callable[[Any], Any]) -> str:
        if self._clients.auth_ref is None:
            raise exceptions.CommandError(
                f"{name!r} is not a {kind} id, and without Keystone there is "
                "no service to look up names in; give the id"
            )
        try:
            found = find(self._clients.sdk_connection) if name else None
        except (
            sdk_errors.SDKException,
            keystone_errors.ClientException,
        ) as error:
            raise exceptions.CommandError(
                f"Cannot look up the {kind} {name!r}, so give its id: "
                + errors.one_line(str(error))
            ) from error
        if found is None:
            raise exceptions.CommandError(
                f"No {kind} has the name or id {name!r}"
            )
        return str(found.id)


class ProjectNames:
    """Keystone's projects, as ``manifest.deployment.Projects``."""

    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._names = functools.cache(cloud.project_names)

    def id_of(self, name: str) -> str:
        try:
            return self._cloud.project(name)
        except exceptions.CommandError as error:
            raise errors.ChannelError(str(error)) from error

    def name_of(self, id: str) -> str:
        return self._names().get(id, id)


def id_in(collection: "Findable[Any]", name: str) -> str:
    """Return the id of a channel, network or rule, even of a hidden one."""
    return as_uuid(name) or str(collection.find(name).id)


def as_uuid(text: str) -> str | None:
    try:
        return str(uuid.UUID(text))
    except ValueError:
        return None
