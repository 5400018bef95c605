"""A channel's backends: hosts, and servers that are reached on their port."""

import argparse
from collections.abc import Callable
import dataclasses
import functools
from typing import Any

from osc_lib import exceptions

from channelclient.osc.arguments import parsing
from channelclient.osc.arguments.form import Flags, Verb
from channelclient.osc.arguments.plurals import Items

#: For each flag's ending: the key that it fills, and what it names.
_VARIANTS = {
    "server": ("server", "a server of the channel's project (name or ID)"),
    "port-id": ("port_id", "a Neutron port of the channel's project (ID)"),
}

#: For each flag's beginning: the ``drain`` that it sets, and its help.
_DRAINING = {
    "drain": (True, "Give a backend no new connection; its open ones go on"),
    "undrain": (False, "Give a drained backend new connections again"),
}


def same(typed: dict[str, Any], stored: dict[str, Any]) -> bool:
    """A backend with no port stands for that backend on every port."""
    names = {(x.get("host") or x["port_id"]).lower() for x in (typed, stored)}
    return len(names) == 1 and typed.get("port") in (None, stored.get("port"))


@dataclasses.dataclass(frozen=True)
class Backends(Items):
    """Each ``--backend`` flag has twins that name a server or its port."""

    def add_flags(self, flags: Flags, verb: Verb) -> None:
        super().add_flags(flags, verb)
        if verb == "set":
            for word, (_, help) in _DRAINING.items():
                flag = f"{word}-{self.flag}"
                self._add_repeated(flags, flag, f"/{word}", help)

    def value(self, args: argparse.Namespace, verb: Verb, old: Any) -> Any:
        items = super().value(args, verb, old)
        for word, (drain, _) in _DRAINING.items():
            for typed in self._typed(args, f"/{word}"):
                if not any(same(typed, item) for item in items):
                    name = typed.get("host") or typed["port_id"]
                    port = f" port {typed['port']}" if "port" in typed else ""
                    raise exceptions.CommandError(
                        f"--{word}-{self.flag}: {name!r}{port} is not one of "
                        "the channel's backends"
                    )
                items = [
                    item | {"drain": drain} if same(typed, item) else item
                    for item in items
                ]
        return items

    def _add_repeated(
        self, flags: Flags, flag: str, role: str, help: str, **options: Any
    ) -> None:
        super()._add_repeated(flags, flag, role, help, **options)
        for ending, (key, what) in _VARIANTS.items():
            super()._add_repeated(
                flags,
                f"{flag}-{ending}",
                role,
                f"Like --{flag}, for {what}, which is reached on its own "
                "network",
                metavar=f"<{ending}>[:<port>]",
                type=functools.partial(parsing.named_backend, key),
            )

    def resolve(
        self, args: argparse.Namespace, find_id: Callable[[str], str]
    ) -> None:
        """:param find_id: gives the Neutron port of a server."""
        for typed in self.given(args).values():
            for backend in typed:
                if "server" in backend:
                    backend["port_id"] = find_id(backend.pop("server"))
