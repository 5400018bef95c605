"""Listing bindings as their number grows, and binding networks by a rule.

The real API runs over HTTP on loopback, on SQLite. Requests to a small and a
large database are interleaved, so that a busy machine slows both alike.
"""

from collections.abc import Iterator
import contextlib
import functools
import time

import requests

from channelsvc.db.intent import resolution, rules
from channelsvc.model.intent import history
from channelsvc.model.intent.rule import Rule
from channelsvc.model.observed.network import Network
from channelsvc.tests import api
from channelsvc.tests.bench import figures
from channelsvc.tests.bench.figures import OURS, Effort, Figure

PAGE = 100
PROJECTS = 5


class Cloud:
    """An API with many networks; alice owns every fifth."""

    def __init__(self, stack: contextlib.ExitStack, networks: int) -> None:
        self._networks = networks
        config = "[database]\nsqlite_synchronous = true\n"
        config += "[quota]\nchannels = -1\n"
        self.service = stack.enter_context(api.Api(config))
        self.session = stack.enter_context(requests.Session())
        self.session.trust_env = False
        self.service.publish(
            *(
                Network(
                    id=api.new_id(),
                    project_id=f"p{n % PROJECTS}" if n % PROJECTS else "alice",
                )
                for n in range(self._networks)
            )
        )

    def timed(
        self, path: str, body: object = None, user: str = "admin"
    ) -> tuple[float, requests.Response]:
        started = time.perf_counter()
        response = self.session.request(
            "POST" if body else "GET",
            f"{self.service.url}/v1{path}",
            json=body,
            headers={"X-Auth-Token": user},
        )
        response.raise_for_status()
        return time.perf_counter() - started, response

    def channel(self, port: int) -> str:
        body = api.channel_body(port, visibility="public")
        return str(self.timed("/channels", body)[1].json()["channel"]["id"])

    def bind_all(self, port: int) -> float:
        """Return the seconds that a new rule takes to bind every network."""
        rule = {"channel_id": self.channel(port), "all_networks": True}
        seconds, response = self.timed("/rules", {"rule": rule})
        assert response.json()["rule"]["binding_count"] == self._networks
        return seconds

    def fill(self, ports: range) -> None:
        """Bind a channel for each port to every network, in one pass."""
        made = [
            Rule(
                channel_id=self.channel(port),
                all_networks=True,
                **history.new(),
            )
            for port in ports
        ]
        if made:
            with self.service.database.writing() as connection:
                for rule in made:
                    rules.insert(connection, [rule])
                resolution.resolve(connection, self.service.inventory)

    def last_page(self) -> str:
        query = f"limit={PAGE + 1}&sort=created_at:desc"
        newest = self.timed(f"/bindings?{query}")[1]
        return f"&marker={newest.json()['bindings'][-1]['id']}"

    def page_ms(self, suffix: str, user: str) -> float:
        seconds, response = self.timed(
            f"/bindings?limit={PAGE}{suffix}", user=user
        )
        assert len(response.json()["bindings"]) == PAGE
        return seconds * 1000


def measure(effort: Effort) -> Iterator[Figure]:
    networks = effort.size(1000, 5 * PAGE)
    with contextlib.ExitStack() as stack:
        small, large = Cloud(stack, networks), Cloud(stack, networks)
        small.bind_all(1000)
        for had, then in effort.size([(0, 9), (10, 88), (99, 0)], [(0, 1)]):
            began = time.process_time()
            seconds = large.bind_all(1000 + had)
            yield Figure(
                f"A rule binds {networks:,} networks with {had} bindings each",
                "s",
                {OURS: [seconds], "its CPU": [time.process_time() - began]},
            )
            large.fill(range(1001 + had, 1001 + had + then))
        clouds = {OURS: large, "with one binding a network": small}
        for user, last in ("admin", False), ("admin", True), ("alice", False):
            pages = {
                name: functools.partial(
                    cloud.page_ms, cloud.last_page() if last else "", user
                )
                for name, cloud in clouds.items()
            }
            yield Figure(
                f"{user}'s {'last' if last else 'first'} page of {PAGE}",
                "ms",
                figures.interleave(pages, effort.size(31, 1)),
            )
