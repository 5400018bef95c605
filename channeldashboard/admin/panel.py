"""The panel's entry in the Admin dashboard."""

from django.utils.translation import gettext_lazy as _
import horizon

from channeldashboard import api


class Channels(horizon.Panel):
    name = _("Channels")
    slug = "channels"
    permissions = api.PERMISSIONS
    policy_rules = api.rule("channel:list_all_projects")
