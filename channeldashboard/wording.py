"""Puts the API's messages into the words that are on the screen."""

from collections.abc import Mapping
import re

from django.utils.translation import gettext_lazy as _

#: For the names that no field of the open form explains.
_NAMES = {
    "all_networks": _("All Networks"),
    "backend_cidrs": _("Backend CIDRs"),
    "channel_id": _("Channel"),
    "ip_address": _("IP Address"),
    "link_local": _("The link-local address"),
    "network_id": _("Network"),
    "network_ids": _("Network IDs"),
    "network_tags": _("Network Tags"),
    "port_id": _("Port"),
    "port_ids": _("Ports"),
    "project_id": _("Project"),
    "project_ids": _("Projects"),
    "server_id": _("Server"),
    "subnet_id": _("Subnet"),
}
_PHRASES = {
    "use cascade": _('use "Delete with Bindings and Rules"'),
    "bind in port mode": _('choose the mode "A port on the network"'),
}
# What is in quotes or braces is the user's own text, or is to be typed.
_TOKEN = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"|\{[^}]*\}|"""
    + "|".join(map(re.escape, _PHRASES))
    + r"|\w+(?:[.-]\w+)*"
)
_PORT_MODE = re.compile(r"bind (the channel |this one )?in port mode")


def of_binding(advice: str) -> str:
    """Word advice about a binding that exists, which cannot be made again."""
    switch = str(_('switch its mode to "A port on the network"'))
    return _PORT_MODE.sub(lambda match: switch, advice)


def on_screen(message: str, names: Mapping[str, str] | None = None) -> str:
    """Replace the API's names for things by their labels.

    :param names: more labels, by the id or the field that they stand for.
    """
    known = {**_NAMES, **(names or {})}

    def replace(match: re.Match[str]) -> str:
        if match[0] in known:
            return f'"{known[match[0]]}"'
        return str(_PHRASES.get(match[0], match[0]))

    return _TOKEN.sub(replace, message)
