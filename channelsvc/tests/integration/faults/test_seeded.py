"""Revocations during kills, hangs, a full disk and lost messages.

Every kind of revocation is made during every fault. ``FAULT_SEED`` chooses the
order, which faults come together, and the project and protocol that lose.
"""

import contextlib
import operator
import os
import random

from testtools import content

from channelsvc.sandbox import backends, waiting
from channelsvc.tests import base, remote_backends
from channelsvc.tests.integration.faults import faults, projects
from channelsvc.tests.integration.faults.projects import WAIT
from channelsvc.tests.integration.guest_rpc import harness

SEED = int(os.environ.get("FAULT_SEED", "1"))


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
            for protocol in projects.STEADY_PORTS
        }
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

    def settings(self, protocol, port):
        backend = self.backends[protocol]
        return {
            "name": f"{protocol}-{port}",
            "protocol": protocol,
            "ports": [port],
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
            self.one_round(together, rights)

    def one_round(self, together, rights):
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
                for right in rights:
                    right.revoke()
                self.await_none(rights, self.is_hidden, "hidden by ACTIVE")
                self.await_each(
                    lambda active, served: served or not active,
                    "served, or not ACTIVE",
                )
            self.await_none(
                rights,
                lambda right: self.is_hidden(right) or right.is_usable(),
                "lost",
            )
            self.await_health()
            reopened = [str(each) for each in rights if each.is_usable()]
            self.assertEqual([], reopened)

    def await_none(self, rights, is_so, what):
        for right in rights:
            waiting.until(
                lambda right=right: not is_so(right),
                f"{right} not to be {what}",
                WAIT,
            )

    def is_hidden(self, right):
        """Tell whether the guest keeps its right under an ACTIVE status.

        A sibling's status may take a while to notice a fault. That of the
        changed binding must be true at every moment.
        """
        hidden = right.project.is_active(right.witness) and right.is_usable()
        self.assertFalse(hidden and right.witness_is_own, f"ACTIVE: {right}")
        return hidden

    def await_health(self):
        self.await_each(operator.and_, "ACTIVE and served")

    def await_each(self, holds, what):
        """Wait until ``holds(active, served)`` of each steady binding."""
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
