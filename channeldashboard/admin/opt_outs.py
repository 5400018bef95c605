"""The table of networks that have opted out of a rule's channel."""

from collections.abc import Sequence

from django.utils.translation import gettext_lazy as _
from horizon import tables

from channelclient.client import Client
from channelclient.resources import OptOut
from channeldashboard import actions, api, paging
from channeldashboard.admin import channels, projects


class Undo(actions.Removal):
    name = "undo"
    label = _("Undo Opt-out")
    done = _("Opt-out undone: %s")
    help_text = _("A rule that matches the network binds the channel again.")
    icon = "undo"
    policy_rules = api.rule("opt_out:delete")

    def apply(self, client: Client, identifier: str) -> None:
        client.opt_outs.delete(identifier)


def _network(opt_out: OptOut) -> str:
    return opt_out.network_name or opt_out.network_id


class OptOuts(paging.PagedTable):
    note = _(
        "When a channel that a rule wants is unbound from a network, only a "
        "mandatory rule binds it there again."
    )

    channel = channels.Column()
    network = tables.Column(_network, verbose_name=_("Network"))
    project = projects.Column()

    class Meta:
        name = "opt_outs"
        verbose_name = _("Opt-outs")
        table_actions = (Undo,)
        row_actions = (Undo,)

    def fetch(self, client: Client) -> Sequence[OptOut]:
        order = "channel_name,network_name"
        return self.page(client.opt_outs, order, **channels.scope(self))

    def get_object_display(self, opt_out: OptOut) -> str:
        names = {"channel": opt_out.channel_name, "network": _network(opt_out)}
        return str(_("%(channel)s on %(network)s") % names)
