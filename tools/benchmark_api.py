#!/usr/bin/env python3
"""Time listing bindings as their number grows, and one rule's binding.

usage: .venv/bin/python tools/benchmark_api.py

It runs the real API over HTTP on loopback, on SQLite. Requests to the small
and the large database are interleaved, so that a busy machine slows both
alike.
"""

import contextlib
import os
import statistics
import time

import requests

from channelsvc.db.intent import resolution, rules
from channelsvc.model.intent import history
from channelsvc.model.intent.rule import Rule
from channelsvc.model.observed.network import Network
from channelsvc.tests import api

NETWORKS = 1000
PROJECTS = 5
ROUNDS = 31


class Cloud:
    """An API with 1,000 networks; alice owns every fifth."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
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
                for n in range(NETWORKS)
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
        assert response.json()["rule"]["binding_count"] == NETWORKS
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

    def late_page(self) -> str:
        newest = self.timed("/bindings?limit=101&sort=created_at:desc")[1]
        return f"&marker={newest.json()['bindings'][-1]['id']}"

    def page(self, suffix: str, user: str) -> float:
        seconds, response = self.timed(
            f"/bindings?limit=100{suffix}", user=user
        )
        assert len(response.json()["bindings"]) == 100
        return seconds


def main() -> None:
    with contextlib.ExitStack() as stack:
        small, large = Cloud(stack), Cloud(stack)
        small.bind_all(1000)
        print(f"One rule binds {NETWORKS} networks that have")
        for had, then in (0, 9), (10, 88), (99, 0):
            began = time.process_time()
            seconds = large.bind_all(1000 + had)
            print(
                f"  {had} bindings each in {seconds:.2f} s "
                f"({time.process_time() - began:.2f} s of CPU)"
            )
            large.fill(range(1001 + had, 1001 + had + then))

        print(f"A page of 100, median of {ROUNDS}, among 1,000 and 100,000:")
        for name, user, suffixes in (
            ("admin, first page", "admin", ["", ""]),
            (
                "admin, last page",
                "admin",
                [small.late_page(), large.late_page()],
            ),
            ("tenant, first page", "alice", ["", ""]),
        ):
            pairs = [
                (small.page(suffixes[0], user), large.page(suffixes[1], user))
                for _ in range(ROUNDS)
            ]
            few, many = map(statistics.median, zip(*pairs, strict=True))
            print(
                f"  {name}: {few * 1000:.1f} ms and {many * 1000:.1f} ms, "
                f"{many / few:.2f} times"
            )
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
