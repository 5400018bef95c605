"""The plan on disk, which a restarted agent serves until it has a fresh one.

The file is lines of JSON: a header with the format and a checksum of the
rest, the resolver's answers, a plan of all the channels, and then for each
network its plan and its callers. Those two are as the store holds them,
so that saving need not encode them again.
"""

import contextlib
import hashlib
import json
import logging
import os

import pydantic

from channelsvc.agent import state_dir
from channelsvc.agent.backends.resolver import Answers, Resolver
from channelsvc.agent.sync.plan_store import PlanStore
from channelsvc.agent.sync.stored_network import (
    CALLERS,
    OWNER,
    StoredNetwork,
    unpack,
)
from channelsvc.background import TryAgain, first_line
from channelsvc.model.wire.plan import (
    FIRST_FORMAT,
    HostPlan,
    Listing,
)
from channelsvc.rpc import serialization

LOG = logging.getLogger(__name__)

FILE = "plan.jsonl"
FORMAT = 1


class _Header(pydantic.BaseModel):
    format: int
    sha256: str = ""
    #: By channel. Older releases ignore them here, but would close a channel
    #: that held its own.
    listings: dict[str, Listing] = {}


class PlanFile:
    """Copies the store, and the resolver's answers, to and from the file."""

    def __init__(
        self, state_path: str, store: PlanStore, resolver: Resolver
    ) -> None:
        self._path = state_dir.directory(state_path) / FILE
        self._store = store
        self._resolver = resolver

    def load(self) -> bool:
        """Fill the store and the resolver; say whether there was a plan."""
        try:
            plan, callers, answers = _decode(self._path.read_bytes())
        except FileNotFoundError:
            return False
        except (OSError, ValueError) as error:
            aside = f"{self._path}.corrupt"
            LOG.error(
                "The saved plan cannot be read (%s). Moving it to %s, and "
                "changing nothing until a conductor answers",
                first_line(error),
                aside,
            )
            with contextlib.suppress(OSError):
                self._path.replace(aside)
            return False
        if not os.access(self._path.parent, os.W_OK):
            LOG.error(
                "%s is read-only, so the saved plan may be outdated. "
                "Changing nothing until a conductor answers",
                self._path.parent,
            )
            return False
        self._resolver.remember(answers)
        self._store.restore(plan, callers)
        return True

    def save(self) -> None:
        """Write the file, unless no conductor has confirmed the plan yet."""
        with self._store.lock:
            if not self._store.fresh:
                return
            networks = list(self._store.networks.values())
            channels = HostPlan(
                format=FIRST_FORMAT,
                channels=list(self._store.channels.values()),
            )
        content = _encode(networks, channels, self._resolver.answers())
        try:
            state_dir.replace(self._path, content, durable=True)
        except OSError as error:
            # An outdated plan could open again what has since been closed.
            with contextlib.suppress(OSError):
                self._path.unlink()
            raise TryAgain(f"cannot write {self._path}: {error}") from None


def _encode(
    networks: list[StoredNetwork], channels: HostPlan, answers: Answers
) -> bytes:
    listings = {
        x.id: x.listing.model_dump() for x in channels.channels if x.listing
    }
    bare = [x.model_copy(update={"listing": None}) for x in channels.channels]
    channels = channels.model_copy(update={"channels": bare})
    body = bytearray(json.dumps(answers).encode() + b"\n")
    body += serialization.dump(channels).encode() + b"\n"
    for network in networks:
        body += unpack(network.packed_plan) + b"\n" + network.callers + b"\n"
    header = {"format": FORMAT, "sha256": hashlib.sha256(body).hexdigest()}
    more = {"listings": listings} if listings else {}
    return json.dumps(header | more).encode() + b"\n" + body


def _decode(content: bytes) -> tuple[HostPlan, dict[str, bytes], Answers]:
    header, _, body = content.partition(b"\n")
    found = _Header.model_validate_json(header)
    if found.format != FORMAT:
        raise ValueError(f"its format is {found.format}, and not {FORMAT}")
    if found.sha256 != hashlib.sha256(body).hexdigest():
        raise ValueError("it is damaged")
    answers, channels, *pairs = body.splitlines()
    networks, callers = [], {}
    for line, encoded in zip(pairs[::2], pairs[1::2], strict=True):
        network = json.loads(line)
        if (anchors := network.get("anchors")) and anchors[-1].startswith(
            OWNER
        ):
            network["project_id"] = anchors.pop().removeprefix(OWNER)
        callers[network["id"]] = encoded
        try:
            CALLERS.validate_json(encoded)
        except pydantic.ValidationError:
            # A newer release wrote them, so load_plan must close the network.
            network["callers"] = json.loads(encoded)
            callers[network["id"]] = b"[]"
        networks.append(network)
    plan = json.loads(channels)
    for channel in plan.get("channels", ()):
        if listing := found.listings.get(channel["id"]):
            channel["listing"] = listing.model_dump()
    whole = json.dumps(plan | {"networks": networks})
    return (
        serialization.load_plan(whole),
        callers,
        {name: tuple(found) for name, found in json.loads(answers).items()},
    )
