"""Turns the servers that the form names as backends into Neutron ports."""

from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext as _
from horizon import exceptions

from channelclient import errors
from channeldashboard import api, guests


def resolved(
    request: HttpRequest, project_id: str, backend: dict[str, Any]
) -> dict[str, Any]:
    """Return a backend as the API takes it, or raise ``ValidationError``.

    :param project_id: the channel's project.
    """
    if "server" not in backend:
        return backend
    rest = dict(backend)
    name = rest.pop("server")
    client = api.client(request)
    try:
        ports = [
            port
            for server in guests.servers(request, project_id)
            if name in (server.id, server.name)
            for port in client.server_ports(server.id).list()
        ]
    except (errors.ChannelError, *exceptions.RECOVERABLE) as error:
        raise forms.ValidationError(
            _("The server %s cannot be looked up now. Try again.") % name
        ) from error
    if len(ports) == 1:
        return rest | {"port_id": ports[0].port_id}
    if not ports:
        raise forms.ValidationError(
            _("The channel's project has no server %s with a port in use.")
            % name
        )
    raise forms.ValidationError(
        _("%(name)s has several ports. Give one of these instead: %(ports)s.")
        % {
            "name": name,
            "ports": ", ".join(
                f"port {each.port_id} ({each.ip_address})" for each in ports
            ),
        }
    )
