"""Asks a channel's hosts for their connections, and adds up the answers."""

from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
import datetime
import ipaddress
import logging
import threading
import time
from typing import Any

from oslo_context import context as oslo_context

from channelsvc.api.schema.connections import (
    BackendLoad,
    ConnectionList,
    ConnectionView,
    UnansweredHost,
)
from channelsvc.model.intent.channel import Channel
from channelsvc.model.intent.kinds import Backend
from channelsvc.model.observed.agent import Agent
from channelsvc.model.wire.connections import Answer, Question, Server
from channelsvc.rpc.calls import Unavailable

LOG = logging.getLogger(__name__)

#: How many hosts are asked at a time.
AT_ONCE = 16
#: Seconds after which no further host is asked.
START_SECONDS = 8.0


def ask(
    call: Callable[[str, Question], Answer],
    agents: Sequence[Agent],
    question: Question,
) -> dict[str, Answer]:
    """Return each host's answer. Together they list no more than the limit."""
    now, deadline = time.time(), time.monotonic() + START_SECONDS
    room, lock = question.limit, threading.Lock()

    def one(agent: Agent) -> Answer:
        nonlocal room
        if not agent.alive(now):
            return Answer(fault="its agent is not reporting")
        if time.monotonic() >= deadline:
            return Answer(fault="other hosts used up the time")
        try:
            answer = call(
                agent.host, question.model_copy(update={"limit": room})
            )
        except (Unavailable, ValueError) as error:
            # The cause may name a broker or a controller.
            LOG.warning("No connections from %s: %s", agent.host, error)
            return Answer(fault="its agent did not answer")
        with lock:
            kept = answer.connections[:room]
            room -= len(kept)
        return answer.model_copy(update={"connections": kept})

    # The thread's context holds the request's id, for the agent's log.
    request = oslo_context.get_current()
    inherit = request.update_store if request else None
    with futures.ThreadPoolExecutor(AT_ONCE, "connections", inherit) as pool:
        answers = pool.map(one, agents)
        return {x.host: y for x, y in zip(agents, answers, strict=True)}


def summarise(
    channel: Channel, answers: Mapping[str, Answer], show_hosts: bool
) -> ConnectionList:
    """Make one list of all the hosts' answers."""
    hidden: dict[str, Any] = {}
    if channel.direction == "inbound" and not show_hosts:
        # The proxy dials from a controller's own address.
        hidden = {"source": None, "source_port": None}
    now = datetime.datetime.now(datetime.UTC)
    listed = [
        ConnectionView(
            **dict(each) | hidden,
            started_at=None
            if each.seconds is None
            else now - datetime.timedelta(seconds=each.seconds),
            host=host if show_hosts else None,
        )
        for host, answer in answers.items()
        for each in answer.connections
    ]
    unanswered = [
        UnansweredHost(host=host if show_hosts else None, reason=answer.fault)
        for host, answer in answers.items()
        if answer.fault
    ]
    servers = [each for answer in answers.values() for each in answer.servers]
    return ConnectionList(
        connections=sorted(listed, key=lambda each: -(each.seconds or 0)),
        total=sum(answer.matching for answer in answers.values()),
        backends=_loads(
            channel.backends, _merged(servers), certain=not unanswered
        ),
        unanswered_hosts=unanswered,
    )


def _merged(servers: Sequence[Server]) -> list[Server]:
    """Add up what several hosts say of each server."""
    alike: dict[object, list[Server]] = {}
    for each in servers:
        alike.setdefault((*each.names, each.port), []).append(each)
    return [
        Server(
            names=group[0].names,
            is_port=any(each.is_port for each in group),
            port=group[0].port,
            connections=sum(each.connections for each in group),
            undrained=any(each.undrained for each in group),
        )
        for group in alike.values()
    ]


def _loads(
    backends: Sequence[Backend], servers: Sequence[Server], certain: bool
) -> list[BackendLoad]:
    removed = [
        BackendLoad(
            host=None if each.is_port else each.names[0],
            port=each.port,
            port_id=each.names[0] if each.is_port else None,
            drain=True,
            removed=True,
            connections=each.connections,
        )
        for each in servers
        if each.connections and not any(map(each.serves, backends))
    ]
    loads = []
    for backend in backends:
        own = [each for each in servers if each.serves(backend)]
        count = sum(each.connections for each in own)
        # A name may have left DNS, or moved, since its connections began.
        orphans = (
            backend.host
            and not _is_address(backend.host)
            and any(x.host and backend.port in (None, x.port) for x in removed)
        )
        pending = backend.drain and (orphans or any(x.undrained for x in own))
        loads.append(
            BackendLoad(
                host=backend.host,
                port=backend.port,
                port_id=backend.port_id,
                drain=backend.drain,
                removed=False,
                connections=count or (0 if certain and not pending else None),
            )
        )
    return loads + removed


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
