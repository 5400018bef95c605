#!/usr/bin/env python3
"""Time listing bindings as their number grows, and one rule's binding.

usage: .venv/bin/python tools/benchmark_api.py [SQLALCHEMY_URL SQLALCHEMY_URL]

It runs the real API over HTTP on loopback, on SQLite unless it is given two
empty databases. Requests to the small and the large one are interleaved, so
that a busy machine slows both alike.
"""

import contextlib
import os
import statistics
import sys
import time

import requests

from channelsvc.db import migration
from channelsvc.model.network import Network
from channelsvc.tests import api

NETWORKS = 1000
PROJECTS = 5
ROUNDS = 31


class Cloud:
    """An API with 1,000 networks; alice owns every fifth."""

    def __init__(self, stack: contextlib.ExitStack, url: str | None) -> None:
        config = "[database]\nsqlite_synchronous = true\n"
        config += f"connection = {url}\n" if url else ""
        config += "[quota]\nchannels = -1\n"
        self.service = stack.enter_context(api.Api(config))
        migration.sync(self.service.conf)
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

    def bind_all(self, port: int) -> float:
        """Return the seconds that a new rule takes to bind every network."""
        body = api.channel_body(port, visibility="public")
        channel = self.timed("/channels", body)[1].json()["channel"]
        rule = {"channel_id": channel["id"], "all_networks": True}
        seconds, response = self.timed("/rules", {"rule": rule})
        assert response.json()["rule"]["binding_count"] == NETWORKS
        self.service.notifications()
        return seconds

    def late_page(self) -> str:
        newest = self.timed("/bindings?limit=101&sort=created_at:desc")[1]
        return f"&marker={newest.json()['bindings'][-1]['id']}"

    def page(self, suffix: str, user: str) -> float:
        seconds, response = self.timed(
            f"/bindings?limit=100{suffix}", user=user
        )
        assert len(response.json()["bindings"]) == 100
        return seconds


def main(urls: list[str]) -> None:
    with contextlib.ExitStack() as stack:
        small, large = (Cloud(stack, url) for url in urls or [None, None])
        small.bind_all(1000)
        rules = [large.bind_all(1000 + index) for index in range(100)]
        print(f"One rule binds {NETWORKS} networks that have")
        for had in 0, 10, 99:
            print(f"  {had} bindings each in {rules[had]:.2f} s")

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
    main(sys.argv[1:])
