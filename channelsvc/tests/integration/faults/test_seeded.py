"""Revocations during kills, hangs, a full disk and lost messages.

Every kind of revocation is made during every fault. ``FAULT_SEED`` chooses the
order, which faults come together, and the project and protocol that lose.
"""

from concurrent import futures
import contextlib
import functools
import itertools
import operator
import os
import random

import oslo_messaging
from testtools import content

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import base, remote_backends
from channelsvc.tests.integration.faults import faults, projects
from channelsvc.tests.integration.faults.deadline import Deadline
from channelsvc.tests.integration.faults.projects import WAIT
from channelsvc.tests.integration.guest_rpc import agent, harness

SEED = int(os.environ.get("FAULT_SEED", "1"))
EXCHANGE = "faults"


class SeededFaultTest(base.SealedTestCase):
    TIMEOUT = 1500

    def setUp(self):
        super().setUp()
        names = "alice", "bob", "carol"
        networks = [self.make_network(name, name) for name in names]
        for network in networks:
            for address in "10.0.0.10", "10.0.0.11":
                network.add_guest(address)
        remote = self.useFixture(remote_backends.RemoteBackends())
        self.backends = {
            protocol: remote.start(getattr(backends, f"{protocol}_backend"))
            for protocol in projects.FORWARDED
        }
        broker = harness.shared_broker()
        target = oslo_messaging.Target(EXCHANGE, projects.TOPIC, server="one")
        self.on_bus = agent.Agent(broker.url, target)
        self.addCleanup(self.on_bus.stop)
        self.service = self.useFixture(
            faults.Service(broker, networks, EXCHANGE)
        )
        self.addCleanup(self.keep_logs)
        self.call = self.service.controller.call
        self.projects = [
            projects.Project(each.project_id, each, self.call)
            for each in networks
        ]
        for project in self.projects:
            self.addCleanup(project.stop_servers)
            project.start_servers()
        waiting.until(
            lambda: len(self.call("GET", "/networks")["networks"]) == 3,
            "the networks",
            WAIT,
        )
        for protocol, port in projects.STEADY_PORTS.items():
            self.offer_to_all(protocol, port)

    def keep_logs(self):
        for log in self.service.logs():
            lines = log.read_text(errors="replace").splitlines()
            text = "\n".join(x for x in lines if ".request_log " not in x)
            self.addDetail(log.name, content.text_content(text[-6000:]))

    def settings(self, protocol, port):
        name = f"{protocol}-{port}"
        common = {"name": name, "protocol": protocol, "ports": [port]}
        if protocol == "rpc":
            rpc = {"bus": "main", "exchange": EXCHANGE, "topic": name}
            casts = {"guest_casts": {projects.TOPIC: ["note"]}}
            return common | {"rpc": rpc | casts}
        backend = self.backends[protocol]
        return common | {
            "backends": [
                {"host": remote_backends.ADDRESS, "port": backend.port}
            ],
            "proxy_protocol": protocol != "http",
        }

    def offer_to_all(self, protocol, port):
        settings = self.settings(protocol, port) | {"visibility": "public"}
        channel = self.call("POST", "/channels", channel=settings)["channel"]
        for project in self.projects:
            project.bindings[protocol] = project.bind(channel)

    def test_no_revocation_is_lost_and_bystanders_are_served(self):
        chance = random.Random(SEED)
        story = [f"FAULT_SEED={SEED}"]
        self.addCleanup(
            lambda: self.addDetail(
                "rounds", content.text_content("\n".join(story))
            )
        )
        self.await_health()
        for together in faults.rounds(chance):
            rights = [
                projects.Right(
                    chance.choice(self.projects),
                    revocation,
                    self.settings(chance.choice(protocols), port),
                )
                for port, (revocation, protocols) in enumerate(
                    projects.REVOCATIONS.items(), 9000
                )
            ]
            chance.shuffle(rights)
            names = " and ".join(each.name for each in together)
            story.append(f"{names}: {', '.join(map(str, rights))}")
            story.append(f"  true in {self.one_round(together, rights):.1f} s")
        self.assert_casts_named_their_guests()

    def assert_casts_named_their_guests(self):
        heard = self.on_bus.endpoint
        # One may be arriving, and be in only one of the lists.
        pairs = zip(heard.noted, heard.contexts, strict=False)
        self.assertEqual(
            {(each.guest.port_id,) * 2 for each in self.projects},
            {(sent, context["channel_port_id"]) for sent, context in pairs},
        )

    def one_round(self, together, rights):
        """Return how long the statuses took to tell the truth."""
        at_risk = {name for each in together for name in each.interrupts}
        with contextlib.ExitStack() as stack:
            for project in self.projects:
                stack.enter_context(project.traffic(at_risk))
            for right in rights:
                right.grant()
            for right in rights:
                stack.enter_context(right.in_use())
            with contextlib.ExitStack() as ongoing:
                for fault in together:
                    ongoing.enter_context(fault.cause(self.service))
                deadline = Deadline()
                for right in rights:
                    right.revoke()
                self.await_all(
                    self.none_is(rights, self.is_hidden, "hidden by ACTIVE")
                    | self.each_is(
                        lambda active, served: served or not active,
                        "served, or not ACTIVE",
                    ),
                    deadline,
                )
                used = deadline.used
            self.await_all(
                self.none_is(
                    rights,
                    lambda right: self.is_hidden(right) or not right.is_lost(),
                    "lost",
                )
            )
            self.await_health()
            usable = _together([each.is_usable for each in rights])
            self.assertEqual(
                [], [*map(str, itertools.compress(rights, usable))]
            )
        return used

    def await_all(self, conditions, deadline=None):
        """Fail if a check that began after the deadline finds one false."""
        pending = dict(conditions)

        def all_hold():
            late = deadline and deadline.is_past()
            results = _together(pending.values())
            for what in list(itertools.compress(pending, results)):
                del pending[what]
            self.assertFalse(late and pending, f"too late for {[*pending]}")
            return not pending

        try:
            waiting.until(all_hold, "the conditions", WAIT)
        except TimeoutError:
            self.fail(f"waited {WAIT} s for {[*pending]}")

    def none_is(self, rights, is_so, what):
        return {
            f"{right} not to be {what}": lambda right=right: not is_so(right)
            for right in rights
        }

    def is_hidden(self, right):
        """Tell whether the guest keeps its right under an ACTIVE status.

        A sibling's status may take a while to notice a fault. That of the
        changed binding must be true at every moment.
        """
        hidden = right.project.is_active(right.witness) and right.is_usable()
        self.assertFalse(hidden and right.witness_is_own, f"ACTIVE: {right}")
        return hidden

    def await_health(self):
        self.await_all(self.each_is(operator.and_, "ACTIVE and served"))

    def each_is(self, holds, what):
        """Return ``holds(active, served)`` for each steady binding."""

        def check(project, protocol, port):
            active = project.is_active(project.bindings[protocol])
            return holds(active, project.is_served(protocol, port))

        return {
            f"{project.name}'s {protocol} to be {what}": functools.partial(
                check, project, protocol, port
            )
            for project in self.projects
            for protocol, port in projects.STEADY_PORTS.items()
        }


def _together(jobs):
    """Run them at once: each may have to wait out a silent socket."""
    with futures.ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(operator.call, jobs))
