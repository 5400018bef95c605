"""Revocations during kills, hangs, a full disk and lost messages.

Every fault happens once. ``FAULT_SEED`` chooses their order, which come
together, and what is revoked from whom meanwhile.
"""

import contextlib
import itertools
import operator
import os
import random

from testtools import content

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import base, remote_backends
from channelsvc.tests.integration.faults import faults, projects
from channelsvc.tests.integration.guest_rpc import harness

SEED = int(os.environ.get("FAULT_SEED", "1"))
WAIT = 120


class SeededFaultTest(base.SealedTestCase):
    TIMEOUT = 1500

    def setUp(self):
        super().setUp()
        names = "alice", "bob", "carol"
        networks = [self.make_network(name, name) for name in names]
        for network in networks:
            for address in "10.0.0.10", "10.0.0.11":
                network.add_guest(address)
        self.remote = self.useFixture(remote_backends.RemoteBackends())
        self.service = self.useFixture(
            faults.Service(harness.shared_broker(), networks)
        )
        self.addCleanup(self.keep_logs)
        self.call = self.service.controller.call
        self.projects = [
            projects.Project(each.project_id, each, self.call)
            for each in networks
        ]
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

    def offer_to_all(self, protocol, port):
        backend = self.remote.start(getattr(backends, f"{protocol}_backend"))
        settings = {
            "name": protocol,
            "protocol": protocol,
            "ports": [port],
            "backends": [
                {"host": remote_backends.ADDRESS, "port": backend.port}
            ],
            "proxy_protocol": protocol != "http",
            "visibility": "public",
        }
        channel = self.call("POST", "/channels", channel=settings)["channel"]
        for project in self.projects:
            project.bindings[protocol] = project.bind(channel)

    def test_no_revocation_is_lost_and_bystanders_are_served(self):
        chance = random.Random(SEED)

        def shuffled(items):
            return chance.sample(list(items), len(items))

        revocations = itertools.cycle(shuffled(projects.REVOCATIONS))
        # Half of the processes' faults come with a second one.
        surroundings = shuffled([[x] for x in faults.OF_SURROUNDINGS] * 2)
        surroundings += [[]] * (len(faults.OF_PROCESSES) - len(surroundings))
        rounds = [[each] for each in faults.OF_SURROUNDINGS] + [
            [*first, second]
            for first, second in zip(
                surroundings, shuffled(faults.OF_PROCESSES), strict=True
            )
        ]
        story = [f"FAULT_SEED={SEED}"]
        self.addCleanup(
            lambda: self.addDetail(
                "rounds", content.text_content("\n".join(story))
            )
        )
        self.await_health()
        for together in shuffled(rounds):
            revocation = next(revocations)
            right = projects.Right(
                chance.choice(self.projects),
                self.remote,
                chance.choice(projects.REVOCATIONS[revocation]),
            )
            story.append(
                f"{' and '.join(each.name for each in together)}; "
                f"{revocation.__name__} on {right.project.name}'s "
                f"{right.protocol}"
            )
            self.one_round(together, right, revocation)

    def one_round(self, together, right, revocation):
        at_risk = {name for each in together for name in each.interrupts}
        with contextlib.ExitStack() as stack:
            for project in self.projects:
                stack.enter_context(project.traffic(at_risk))
            stack.enter_context(right.in_use(revocation))
            with contextlib.ExitStack() as ongoing:
                for fault in together:
                    ongoing.enter_context(fault.cause(self.service))
                revocation(right)
                waiting.until(
                    lambda: not self.is_hidden(right),
                    "the revocation to take effect, or the status to say so",
                    WAIT,
                )
                self.await_each(
                    lambda active, served: served or not active,
                    "served, or not ACTIVE",
                )
            waiting.until(lambda: self.is_enforced(right), "the end", WAIT)
            self.await_health()
            self.assertFalse(right.is_usable(), "The recovery reopened it")

    def is_hidden(self, right):
        """Tell whether the guest keeps its right under an ACTIVE status.

        A sibling's status may take a while to notice a fault. That of the
        changed binding must be true at every moment.
        """
        hidden = right.project.is_active(right.witness) and right.is_usable()
        self.assertFalse(hidden and right.witness_is_own, "Falsely ACTIVE")
        return hidden

    def is_enforced(self, right):
        return not self.is_hidden(right) and not right.is_usable()

    def await_health(self):
        self.await_each(operator.and_, "ACTIVE and served")

    def await_each(self, holds, what):
        """Wait until ``holds(is_active, is_served)`` of each steady binding."""
        for project in self.projects:
            for protocol, port in projects.STEADY_PORTS.items():
                waiting.until(
                    lambda project=project, protocol=protocol, port=port: (
                        holds(
                            project.is_active(project.bindings[protocol]),
                            project.is_served(protocol, port),
                        )
                    ),
                    f"{project.name}'s {protocol} to be {what}",
                    WAIT,
                )
