"""Asks Keystone which projects it has deleted.

A wrong "deleted" would purge a living project. So each is asked for by its id,
since a listing can be cut short or filtered, and only Keystone's own "not
found" counts.
"""

from collections.abc import Collection, Iterable
import itertools
import logging
import re

from keystoneauth1 import adapter, exceptions
from oslo_config import cfg

from channelsvc.background import first_line
from channelsvc.inventory import keystone
from channelsvc.inventory.source import InventoryError

LOG = logging.getLogger(__name__)

_ID = re.compile(r"[A-Za-z0-9_-]+")
#: How many other projects to try, to find one that Keystone knows.
_WITNESSES = 20


class Projects:
    """Every method raises ``InventoryError`` unless Keystone is clear."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._knows_one = False
        for self._group in "keystone", "neutron":
            if session := keystone.load_session(conf, self._group):
                break
        else:
            raise InventoryError(
                "no account can ask Keystone; set auth_type and a system "
                "reader's credentials in [keystone]"
            )
        self._api = adapter.Adapter(
            session, version="3", **keystone.adapter_options(conf, "keystone")
        )

    def deleted(
        self, project_ids: Collection[str], others: Iterable[str]
    ) -> set[str]:
        """Return those that Keystone does not have. A disabled one it has.

        :param others: more of this cloud's projects. One of all these must
            exist, or this may be another cloud's Keystone.
        """
        # Anybody can share a channel with an id such as "../users".
        asked = sorted(filter(_ID.fullmatch, project_ids))
        for odd in sorted(set(project_ids).difference(asked)):
            LOG.warning(
                "Skipping %r, which cannot be an id of Keystone's", odd
            )
        missing = {each for each in asked if not self._exists(each)}
        if missing and not self._knows_one:
            rest = (x for x in others if _ID.fullmatch(x) and x not in missing)
            if not any(map(self._exists, itertools.islice(rest, _WITNESSES))):
                raise InventoryError(
                    "Keystone knows none of this service's projects, so it "
                    f"may be another cloud's; check [{self._group}] auth_url, "
                    "or purge each project by its id"
                )
        return missing

    def _exists(self, project_id: str) -> bool:
        try:
            answer = self._api.get(f"/projects/{project_id}", raise_exc=False)
        except exceptions.ClientException as error:
            raise InventoryError(
                f"cannot ask Keystone: {first_line(error)}"
            ) from None
        try:
            body = answer.json()
        except ValueError:
            body = None
        match answer.status_code, body:
            case 200, {"project": {"id": str()}}:
                self._knows_one = True
                return True
            case 404, {"error": {"message": str(text)}} if project_id in text:
                return False
            case 403, _:
                raise InventoryError(
                    f"Keystone refuses to show project {project_id} to the "
                    f"account in [{self._group}]; put a system reader's in "
                    "[keystone], with system_scope = all"
                )
        raise InventoryError(
            f"cannot tell whether project {project_id} exists: {answer.url} "
            f"gave an unexpected answer, with status {answer.status_code}"
        )
