"""The table of every project's daily usage."""

from django.utils.translation import gettext_lazy as _

from channeldashboard import usage
from channeldashboard.admin import projects


class Usage(usage.Usage):
    project = projects.Column()

    class Meta:
        name = "usage"
        verbose_name = _("Usage")
        columns = (
            "date",
            "project",
            "channel",
            "connections",
            "sent",
            "received",
        )

    def project_id(self) -> None:
        return None
