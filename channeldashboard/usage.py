"""The table of daily usage, which both panels show."""

from collections.abc import Sequence
import datetime

from django.template.defaultfilters import filesizeformat
from django.utils.translation import gettext_lazy as _
from horizon import tables

from channelclient.client import Client
from channelclient.resources import DailyUsage
from channeldashboard import paging


def _count(field: str, title: str, *filters: object) -> tables.Column:
    # A table sorts by what its cells show, which would put 2 KB after 1 GB.
    return tables.Column(
        field, verbose_name=title, filters=filters, sortable=not filters
    )


class Usage(paging.PagedTable):
    """The current project's."""

    note = _("Traffic since the first day of last month. Days are in UTC.")

    date = tables.Column(lambda row: str(row.date), verbose_name=_("Date"))
    channel = tables.Column("channel_name", verbose_name=_("Channel"))
    connections = _count("connections", _("Connections"))
    sent = _count("bytes_from_guests", _("From Guests"), filesizeformat)
    received = _count("bytes_to_guests", _("To Guests"), filesizeformat)

    class Meta:
        name = "usage"
        verbose_name = _("Usage")

    def project_id(self) -> str | None:
        return str(self.request.user.project_id)

    def fetch(self, client: Client) -> Sequence[DailyUsage]:
        today = datetime.datetime.now(datetime.UTC).date()
        last_month = today - datetime.timedelta(days=today.day)
        rows = self.page(
            client.usage,
            "date:desc",
            project_id=self.project_id(),
            since=str(last_month.replace(day=1)),
        )
        names = {x.id: x.name for x in client.channels.list()} if rows else {}
        return [
            # A deleted channel has only its id.
            x.model_copy(
                update={"channel_name": names.get(x.channel_id, x.channel_id)}
            )
            for x in rows
        ]

    def get_object_id(self, row: DailyUsage) -> str:
        return row.marker
