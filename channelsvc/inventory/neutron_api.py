"""Neutron's REST API. No other module imports python-neutronclient."""

from collections.abc import Callable, Collection, Iterator, Sequence
import contextlib
import time
from typing import Any

from keystoneauth1 import exceptions as keystone_errors
from keystoneauth1.identity import base as identity
from neutronclient.common import exceptions as neutron_errors
from neutronclient.v2_0 import client
from oslo_config import cfg

from channelsvc.inventory import keystone
from channelsvc.inventory.clock_lag import ClockLag
from channelsvc.inventory.source import InventoryError
from channelsvc.model.wire import causes

Json = dict[str, Any]

PAGE = 500
#: Ids in one URL; proxies and the client refuse more than 8 kB.
BATCH = 50

_ROLES = frozenset({"service", "admin"})


class Refused(InventoryError):
    """Neutron understood a request, and said no."""


class Forbidden(Refused):
    """Neutron's policy does not let our account make a request."""


class NeutronApi:
    """Every method raises :class:`InventoryError` unless it is sure."""

    def __init__(
        self, conf: cfg.ConfigOpts, clock: Callable[[], float] = time.time
    ) -> None:
        session = keystone.load_session(conf, "neutron")
        if session is None:
            raise ValueError(
                "[neutron] auth_type is not set: give the service's account "
                "there, or set [inventory] driver = static"
            )
        self._session = session
        self.clock_lag = ClockLag("/v2.0/", clock)
        session.session.hooks["response"].append(self.clock_lag.observe)
        self._client = client.Client(
            session=session, **keystone.adapter_options(conf, "neutron")
        )

    def project_id(self) -> str | None:
        """Return the project that owns the ports which we create."""
        with self._calling("log in"):
            return self._session.get_project_id()

    def find(
        self,
        collection: str,
        fields: Sequence[str],
        page: int | None = None,
        /,
        **filters: object,
    ) -> list[Json]:
        """Return every page of a collection, such as ``ports``."""
        path = "/" + collection.replace("_", "-")

        def every_page() -> list[Json]:
            found: list[Json] = self._client.list(
                collection, path, fields=fields, limit=page or PAGE, **filters
            )[collection]
            return found

        with self._calling(f"list {collection}"):
            try:
                return every_page()
            except neutron_errors.NotFound:
                # The item that marked the next page was deleted meanwhile.
                return every_page()

    def address_counts(self) -> dict[str, int]:
        """Return, for every network, how many of its addresses are in use."""
        with self._calling("count addresses"):
            # With no limit, since Neutron would count them all for each page.
            found = self._client.list(
                "network_ip_availabilities",
                "/network-ip-availabilities",
                fields=("network_id", "used_ips"),
            )["network_ip_availabilities"]
            return {each["network_id"]: each["used_ips"] for each in found}

    def with_hidden_subnets(
        self, networks: Sequence[Json], listed: Collection[str]
    ) -> set[str]:
        """Return those of a batch of networks whose subnets policy hides.

        Neutron leaves such subnets out of a listing with no error, and shows
        them as not found, but their network still names them.

        :param listed: the ids in a listing of subnets, made after
            ``networks`` was read.
        """
        lacking = {
            network["id"]: ids
            for network in networks
            if (ids := set(network.get("subnets", ())).difference(listed))
        }
        if not lacking:
            return set()
        # They may just have been deleted.
        again = self.find("networks", ("id", "subnets"), id=list(lacking))
        return {x["id"] for x in again if lacking[x["id"]] & set(x["subnets"])}

    def check_subnets_shown(self) -> None:
        """Raise if policy hides the subnets of some private networks."""
        fields = ("id", "subnets", "shared", "router:external")
        sample = [
            each
            for each in self.find("networks", fields)
            if each["subnets"]
            and not (each["shared"] or each.get("router:external"))
        ][:BATCH]
        if sample:
            ids = [each["id"] for each in sample]
            subnets = self.find("subnets", ("id",), network_id=ids)
            if self.with_hidden_subnets(sample, {x["id"] for x in subnets}):
                raise InventoryError(causes.SUBNETS_HIDDEN)

    def network(self, network_id: str) -> Json | None:
        """Return a network, or None if Neutron itself says there is none."""
        return self._unless_gone(
            f"show network {network_id}",
            lambda: self._client.show_network(network_id)["network"],
            neutron_errors.NetworkNotFoundClient,
        )

    def port(self, port_id: str) -> Json | None:
        """Return a port, or None if Neutron itself says there is none."""
        return self._unless_gone(
            f"show port {port_id}",
            lambda: self._client.show_port(port_id)["port"],
        )

    def create_port(self, fields: Json) -> Json:
        with self._calling("create a port"):
            port: Json = self._client.create_port({"port": fields})["port"]
            return port

    def bind_port(self, port_id: str, host: str) -> Json | None:
        """Bind a port to a host; return None if the port is gone."""
        return self._update_port("bind", port_id, {"binding:host_id": host})

    def rename_port(self, port_id: str, name: str) -> None:
        self._update_port("rename", port_id, {"name": name})

    def clear_port(self, port_id: str) -> Json | None:
        """Remove a port's host and addresses; return None if it is gone."""
        fields = {"binding:host_id": "", "fixed_ips": []}
        return self._update_port("unbind", port_id, fields)

    def delete_port(self, port_id: str) -> None:
        gone = contextlib.suppress(neutron_errors.PortNotFoundClient)
        with self._calling(f"delete port {port_id}"), gone:
            self._client.delete_port(port_id)

    def _update_port(self, verb: str, key: str, fields: Json) -> Json | None:
        return self._unless_gone(
            f"{verb} port {key}",
            lambda: self._client.update_port(key, {"port": fields})["port"],
        )

    def _unless_gone(
        self,
        action: str,
        call: Callable[[], Json],
        gone: type[Exception] = neutron_errors.PortNotFoundClient,
    ) -> Json | None:
        """Trust only Neutron's own, typed, 404; a proxy's is an error."""
        with self._calling(action), contextlib.suppress(gone):
            return dict(call())
        return None

    @contextlib.contextmanager
    def _calling(self, action: str) -> Iterator[None]:
        try:
            self._check_roles()
            yield
        except neutron_errors.NeutronClientException as error:
            cause = str(error.message).partition("\n")[0][:300]
            if error.status_code in (400, 403, 404, 409):
                kind = Forbidden if error.status_code == 403 else Refused
                raise kind(f"Neutron refused to {action}: {cause}") from None
            raise InventoryError(
                f"Neutron failed to {action}: {error.status_code} {cause}"
            ) from None
        except (
            keystone_errors.ClientException,
            neutron_errors.NeutronException,
        ) as error:
            raise InventoryError(
                f"Neutron could not be asked to {action}: {error}"
            ) from None
        except (KeyError, TypeError, AttributeError):
            raise InventoryError(
                f"the answer to '{action}' is not Neutron's; check its "
                "endpoint in the catalogue"
            ) from None

    def _check_roles(self) -> None:
        # To a lesser account, Neutron says that others' networks are gone.
        auth = self._session.auth
        if isinstance(auth, identity.BaseIdentityPlugin):
            roles = auth.get_access(self._session).role_names or []
            if _ROLES.isdisjoint(role.lower() for role in roles):
                raise InventoryError(
                    "the account in [neutron] lacks the role 'service' in "
                    "its project; grant it"
                )
