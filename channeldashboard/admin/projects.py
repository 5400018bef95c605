"""The names of projects, read from Keystone once for a page."""

from collections.abc import Iterable
from typing import Any

from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import exceptions, tables
from openstack_dashboard.api import keystone

from channeldashboard import dialogs


def names(request: HttpRequest) -> dict[str, str]:
    if not hasattr(request, "channel_project_names"):
        try:
            projects, _more = keystone.tenant_list(request)
        except Exception:
            exceptions.handle(request, _("Unable to retrieve projects."))
            projects = []
        request.channel_project_names = {x.id: x.name for x in projects}
    found: dict[str, str] = request.channel_project_names
    return found


def name(request: HttpRequest, project_id: str) -> str:
    return names(request).get(project_id, project_id)


def listed(request: HttpRequest, project_ids: Iterable[str]) -> str:
    """Return the names of projects, in order and with commas between."""
    found = (name(request, each) for each in project_ids)
    return ", ".join(sorted(found, key=str.casefold))


def choices(
    request: HttpRequest, chosen: Iterable[str] = ()
) -> list[tuple[str, str]]:
    """List the chosen projects, even if Keystone does not, then the rest."""
    first = dict.fromkeys(chosen, "")
    labelled = dialogs.choices((first | names(request)).items())
    return sorted(labelled, key=lambda x: (x[0] not in first, x[1].casefold()))


class Column(tables.Column):
    def __init__(self) -> None:
        super().__init__("project_id", verbose_name=_("Project"))

    def get_raw_data(self, row: Any) -> str:
        return name(self.table.request, row.project_id)
