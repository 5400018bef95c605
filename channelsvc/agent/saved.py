"""The plan on disk, which a restarted agent serves until it has a fresh one.

The file is lines of JSON. The first is a header, and the second a plan of
all the channels. Each further pair is a network's plan and its callers, so
saving encodes no caller again. The header counts the pairs, which gives a
file that was cut short away.
"""

from collections.abc import Iterator
import json
import logging
import pathlib
from typing import Literal

import pydantic

from channelsvc.agent import files
from channelsvc.agent.resolver import Answers, Resolver
from channelsvc.agent.runner import TryAgain
from channelsvc.agent.store import Store, StoredNetwork
from channelsvc.model.base import Model
from channelsvc.model.plan import HostPlan
from channelsvc.rpc import wire

LOG = logging.getLogger(__name__)

FILE = "plan.jsonl"


class _Header(Model):
    format: Literal[1]
    networks: int
    answers: dict[str, tuple[pydantic.IPvAnyAddress, ...]]


class SavedPlan:
    """Copies the store, and the resolver's answers, to and from the file."""

    def __init__(
        self, state_path: str, store: Store, resolver: Resolver
    ) -> None:
        self._path = files.directory(state_path) / FILE
        self._store = store
        self._resolver = resolver

    def load(self) -> bool:
        """Fill the store and the resolver; say whether there was a plan."""
        try:
            plan, answers = _parse(self._path.read_bytes())
        except FileNotFoundError:
            return False
        except (OSError, ValueError, LookupError, TypeError) as error:
            self._set_aside(error)
            return False
        self._resolver.remember(answers)
        self._store.accept(plan)
        return True

    def save(self) -> None:
        """Write the file, unless the plan itself came from it."""
        with self._store.lock:
            if not self._store.fresh:
                return
            networks = list(self._store.networks.values())
            channels = HostPlan(channels=list(self._store.channels.values()))
        lines = _lines(networks, channels, self._resolver.answers())
        try:
            files.replace(self._path, b"\n".join(lines), durable=True)
        except OSError as error:
            # An outdated plan could open again what has since been closed.
            self._path.unlink(missing_ok=True)
            raise TryAgain(f"cannot write {self._path}: {error}") from None

    def _set_aside(self, error: Exception) -> None:
        aside = pathlib.Path(f"{self._path}.corrupt")
        LOG.error(
            "The saved plan cannot be read (%s). Moving it to %s, and "
            "changing nothing until a conductor answers",
            str(error).partition("\n")[0],
            aside,
        )
        self._path.replace(aside)


def _lines(
    networks: list[StoredNetwork], channels: HostPlan, answers: Answers
) -> Iterator[bytes]:
    header = {"format": 1, "networks": len(networks), "answers": answers}
    yield json.dumps(header).encode()
    yield wire.dump(channels).encode()
    for network in networks:
        yield network.plan.model_dump_json(exclude_defaults=True).encode()
        yield network.callers
    yield b""


def _parse(content: bytes) -> tuple[HostPlan, Answers]:
    first, second, *rest = content.splitlines()
    header = _Header.model_validate_json(first)
    if len(rest) != 2 * header.networks:
        raise ValueError(f"it should hold {header.networks} networks")
    whole = json.loads(second)
    whole["networks"] = [
        json.loads(plan) | {"callers": json.loads(callers)}
        for plan, callers in zip(rest[::2], rest[1::2], strict=True)
    ]
    plan = wire.load_plan(json.dumps(whole))
    if {
        binding.channel_id
        for network in plan.networks
        for binding in network.bindings
    } - {channel.id for channel in plan.channels}:
        raise ValueError("it lacks a channel that is bound")
    return plan, {
        name: tuple(map(str, addresses))
        for name, addresses in header.answers.items()
    }
