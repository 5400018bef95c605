"""The table of agents."""

from collections.abc import Sequence

from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from horizon import tables

from channelclient.client import Client
from channelclient.resources import Agent
from channeldashboard import actions, api, columns, paging


class Forget(actions.Removal):
    name = "delete"
    label = _("Forget Host")
    done = _("Forgotten: %s")
    help_text = _("It comes back if its agent reports again.")
    policy_rules = api.rule("agent:delete")

    def allowed(self, request: HttpRequest, agent: Agent) -> bool:
        return agent.gateway or not agent.alive

    def update(self, request: HttpRequest, agent: Agent | None) -> None:
        """Have a gateway's confirmation say what will be cut."""
        super().update(request, agent)
        if agent and agent.gateway:
            self.help_text = _(
                "This host is a gateway. The ports of its bindings in port "
                "mode move to another gateway, if there is one, which cuts "
                "all their open connections. It comes back if its agent "
                "reports again."
            )

    def apply(self, client: Client, identifier: str) -> None:
        client.agents.delete(identifier)


class Drain(actions.Batch):
    name = "drain"
    label = _("Drain Host")
    done = _("Drained: %s")
    action_type = "danger"
    help_text = _(
        "Its ports move to other gateways, which cuts all their open "
        "connections. A port with nowhere to go stays."
    )
    policy_rules = api.rule("agent:update")

    def allowed(self, request: HttpRequest, agent: Agent) -> bool:
        # An older API has no count, and cannot drain.
        known = agent.port_count is not None
        return known and agent.gateway and not agent.drain

    def apply(self, client: Client, identifier: str) -> str | None:
        agent = client.agents.update(identifier, drain=True)
        return agent.drain_detail or None


class Undrain(actions.Batch):
    name = "undrain"
    label = _("Undrain Host")
    done = _("Takes ports again: %s")
    policy_rules = api.rule("agent:update")

    def allowed(self, request: HttpRequest, agent: Agent) -> bool:
        return agent.drain

    def apply(self, client: Client, identifier: str) -> None:
        client.agents.update(identifier, drain=False)


def _state(agent: Agent) -> str:
    state = _("Up") if agent.alive else _("Down")
    if not agent.drain:
        return str(state)
    return f"{state}, {_('draining') if agent.port_count else _('drained')}"


class Agents(paging.PagedTable):
    live = True

    host = tables.Column("host", verbose_name=_("Host"))
    state = tables.Column(_state, verbose_name=_("State"))
    gateway = columns.yes_or_no("gateway", _("Gateway"))
    ports = tables.Column("port_count", verbose_name=_("Ports"))
    metadata = columns.yes_or_no("serve_metadata", _("Serves Metadata"))
    version = tables.Column("version", verbose_name=_("Version"))
    reported = columns.time_since("reported_at", _("Time Since Last Report"))

    class Meta:
        name = "agents"
        verbose_name = _("Agents")
        row_actions = (Forget, Drain, Undrain)

    def fetch(self, client: Client) -> Sequence[Agent]:
        return self.page(client.agents, "host")

    def get_object_id(self, agent: Agent) -> str:
        return agent.host

    get_object_display = get_object_id
