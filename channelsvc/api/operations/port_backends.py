"""Checking backends that are Neutron ports."""

import contextlib
import logging

import pydantic

from channelsvc.api.context.request_context import RequestContext
from channelsvc.api.operations import extents
from channelsvc.api.schema import payload
from channelsvc.db.intent import quotas
from channelsvc.db.observed import guest_ports
from channelsvc.model import errors
from channelsvc.model.intent import kinds
from channelsvc.model.intent.channel import Channel
from channelsvc.policies import channel as policy
from channelsvc.rpc import conductor

LOG = logging.getLogger(__name__)


def fetch(context: RequestContext, body: payload.Document, rule: str) -> None:
    """Have a conductor copy a request's ports into SQL, in case they are new.

    Call this outside any transaction.

    :param rule: the policy that the request needs.
    """
    if not ((wanted := _named_in(body)) and context.access.may(rule)):
        return
    own = context.access.project_id or ""
    with context.reading() as connection:
        if not (
            context.access.may(policy.UNRESTRICTED)
            or quotas.get(connection, own).port_backends
        ):
            return
        unknown = [x for x in wanted if not guest_ports.get(connection, x)]
    for port_id in unknown:
        try:
            context.resources.conductor.read_port(port_id)
        except conductor.Unavailable as error:
            LOG.warning("Could not read port %s: %s", port_id, error)
            raise errors.Unavailable(
                f"port {port_id} is not known yet, and the inventory cannot "
                "be asked about it now; try again later"
            ) from None


def _named_in(body: payload.Document) -> list[str]:
    """Return nothing for invalid backends, which are refused later."""
    with contextlib.suppress(pydantic.ValidationError):
        kind = kinds.Proxied(backends=body.get("backends", []))
        return sorted({each.port_id for each in kind.backends if each.port_id})
    return []


def check(
    context: RequestContext, before: Channel | None, after: Channel
) -> None:
    """Refuse a new port backend that is not a guest of the channel's project.

    One that the channel had is let stay, so that a deleted server blocks no
    edit. Hosts are given no way to it.
    """
    had = {each.port_id for each in before.backends} if before else set()
    for index, backend in enumerate(after.backends):
        if backend.port_id is None or backend.port_id in had:
            continue
        port = guest_ports.get(context.connection, backend.port_id)
        if port is None or port.project_id != after.project_id:
            raise errors.BackendForbidden(
                f"backends[{index}].port_id: {backend.port_id} is not a port "
                f"that a guest of project {after.project_id} is using"
            )
        extents.of_backend(context, port.network_id)
