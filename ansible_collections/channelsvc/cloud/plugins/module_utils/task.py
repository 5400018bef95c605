"""One task's options, the names in them, and the change that it makes.

The service compares what is wanted with what is there, since only it knows the
defaults and the secrets. In check mode it tries the change and rolls it back.
"""

from collections.abc import Callable, Mapping
import functools
import logging
import types
from typing import Any

from keystoneauth1 import exceptions as keystone_errors
from openstack import connection
from openstack import exceptions as sdk_errors
from osc_lib import exceptions as lookup_errors

from channelclient import errors, patches, transport
from channelclient.client import Client
from channelclient.collection import Findable
from channelclient.osc import lookup
from channelclient.resources import Resource

from . import results

#: What a module gives to ``exit_json``.
Result = dict[str, Any]

#: The errors whose message alone is the explanation.
FAILURES = (
    errors.ChannelError,
    keystone_errors.ClientException,
    lookup_errors.CommandError,
    sdk_errors.SDKException,
)

#: Where keystoneauth logs answers, by whether the session splits its logs.
_HTTP_LOGS = [
    logging.getLogger(f"keystoneauth.session{each}") for each in ("", ".body")
]


def _is_not_a_body(record: logging.LogRecord) -> bool:
    """Keep answers out of the log, since they hold the values of headers."""
    return not (
        record.name.endswith(".body")
        or str(record.msg).startswith("RESP BODY")
    )


class Missing(errors.ChannelError):
    """An option names a channel or a network that does not exist."""


class Task:
    """One run of a module."""

    def __init__(
        self,
        params: Mapping[str, Any],
        conn: connection.Connection,
        check_mode: bool,
        warn: Callable[[str], None],
    ) -> None:
        self.params = params
        self.check_mode = check_mode
        self.client = Client.from_region(conn.config)
        self.absent = params.get("state") == "absent"
        #: Whether it has made a change, even if it then fails.
        self.changed = False
        self._conn = conn
        self._warn = warn

    def do(self, act: Callable[["Task"], Result]) -> Result:
        """Run a module's function, allowing for what it finds missing."""
        for log in _HTTP_LOGS:
            log.addFilter(_is_not_a_body)
        try:
            return act(self)
        except Missing as error:
            if self.absent:
                return {"changed": False}
            if not self.check_mode:
                raise
            self._warn(f"{error}; assuming that an earlier task makes it")
            return {"changed": True}
        finally:
            for log in _HTTP_LOGS:
                log.removeFilter(_is_not_a_body)

    def given(self, *names: str) -> dict[str, Any]:
        """Return those of these options that the task sets."""
        values = {name: self.params[name] for name in names}
        return dict(patches.without_nulls(values))

    def find(self, collection: Findable[Any], name_or_id: str) -> Any:
        """Return a channel, network or rule, or raise Missing."""
        try:
            return collection.find(name_or_id)
        except errors.NotFound as error:
            raise Missing(error.detail) from None

    def channel_to_manage(self, name_or_id: str) -> Any:
        """Return a channel, but by name never one that another project runs.

        An admin sees every channel, and a tenant may give its own any name.
        """
        channel = self.find(self.client.channels, name_or_id)
        if (
            channel.delegated
            and channel.id != name_or_id.lower()
            and channel.project_id != self.client.caller().project_id
        ):
            raise errors.ChannelError(
                f"channel: {name_or_id!r} is managed by project "
                f"{channel.project_id}; if that one is meant, give its id, "
                f"{channel.id}"
            )
        return channel

    def find_or_none(self, collection: Findable[Any], name_or_id: str) -> Any:
        try:
            return collection.find(name_or_id)
        except errors.NotFound:
            return None

    @staticmethod
    def refuse_rejected(binding: dict[str, Any] | None) -> None:
        """Fail on a binding that its channel's owner will not have served."""
        if binding and binding.get("status") == "REJECTED":
            raise errors.WaitFailed(
                f"Binding {binding['id']} is REJECTED",
                binding["id"],
                binding["status"],
                binding["status_detail"],
            )

    def id_in(self, collection: Findable[Any], name_or_id: str) -> str:
        """Return its id. An id is taken as it is, since it may be hidden."""
        found = lookup.as_uuid(name_or_id)
        return found or str(self.find(collection, name_or_id).id)

    @functools.cached_property
    def cloud(self) -> lookup.Cloud:
        """Looks up names in Keystone, Neutron and Nova."""
        session = self._conn.session
        access = getattr(session.auth, "get_access", None)
        return lookup.Cloud(
            types.SimpleNamespace(
                auth_ref=access and access(session), sdk_connection=self._conn
            )
        )

    def project_id(self, name_or_id: str) -> str:
        return self.cloud.project(name_or_id, self.params["project_domain"])

    def ensure(
        self,
        kind: str,
        present: Resource | None,
        fields: Mapping[str, Any],
        *,
        id: str | None = None,
        **query: Any,
    ) -> Result:
        """Create, change or delete an object, as ``state`` says.

        :param fields: the values that it must have. Others are left alone.
        :param id: by default, that of the present object.
        :param query: for a creation or a deletion.
        """
        before = present.to_dict() if present else {}
        path = [f"{kind}s", id or before["id"]] if present else [f"{kind}s"]
        if self.absent and not present:
            return {"changed": False}
        if self.absent:
            done = self.send("DELETE", *path, query=query)
        elif present:
            patch = dict(fields)
            for name, value in fields.items():
                if isinstance(value, dict) and before.get(name):
                    patch[name] = patches.between(before[name], value)
            _drop_unused_keys(patch.get("http") or {})
            done = self.send("PATCH", *path, body=patch)
        else:
            body = patches.without_nulls(fields)
            done = self.send("POST", *path, body=body, query=query)
        return results.of_change(kind, before, done)

    def send(self, method: str, *path: str, **request: Any) -> Any:
        """Make one change or, in check mode, have the service try it."""
        request |= {"method": method, "path": f"/v1/{transport.path(*path)}"}
        try:
            (done,) = self.client.batches.send(
                [request], validate_only=self.check_mode
            )
        except errors.ApiError as error:
            if not error.detail.startswith("requests[0]: "):
                self.client.caller()  # It says if the service is too old.
            message = str(error).replace("requests[0]: ", "")
            raise errors.ChannelError(message) from error
        self.changed |= done.changed and not self.check_mode
        return done


def _drop_unused_keys(http: dict[str, Any]) -> None:
    """Make a patch that removes a certificate remove its hidden key too."""
    for part, certificate, key in (
        (http, "certificate", "private_key"),
        (http.get("tls") or {}, "client_certificate", "client_key"),
    ):
        if certificate in part and part[certificate] is None:
            part.setdefault(key, None)
