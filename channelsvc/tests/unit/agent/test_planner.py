import dataclasses

from channelsvc.agent.reconcile import planner
from channelsvc.agent.reconcile.planner import (
    Actions,
    AppliedNetwork,
    DesiredBinding,
    DesiredNetwork,
    plan,
)
from channelsvc.agent.sites.site import Endpoint, Listener, Site
from channelsvc.tests import base
from channelsvc.tests.unit.agent import samples

HERE = Endpoint("blue", 1, 0, "169.254.169.254")
LISTENER = Listener("b1", HERE, "tcp", 1688)
NOTHING = Actions("blue")


def desired(fresh=True, endpoint=HERE, may_open=True, binding=None, **channel):
    wanted = DesiredBinding(
        binding or samples.binding(),
        samples.channel(**channel),
        [Site("qdhcp", (endpoint,))],
        may_open,
    )
    return DesiredNetwork("blue", fresh, [wanted], b"[1]", ("10.0.0.0/24",))


def converged():
    first = plan(desired(), None)
    bindings = {each.id: each for each in first.bind}
    return AppliedNetwork(first.callers, bindings, first.open)


class PlanTest(base.TestCase):
    def test_a_new_network_gets_callers_binding_and_listener(self):
        actions = plan(desired(), None)
        self.assertEqual(b"[1]", actions.callers)
        [binding] = actions.bind
        self.assertEqual(
            (None, None), (binding.port_ids, binding.source_cidrs)
        )
        self.assertEqual({LISTENER}, actions.open)

    def test_a_converged_network_needs_nothing(self):
        self.assertEqual(NOTHING, plan(desired(), converged()))

    def test_a_changed_port_leaves_the_others_alone(self):
        added = LISTENER._replace(port=1689)
        self.assertEqual(
            Actions("blue", open={added}),
            plan(desired(ports=[1688, 1689]), converged()),
        )
        self.assertEqual(
            Actions("blue", close={LISTENER}, open={added}),
            plan(desired(ports=[1689]), converged()),
        )

    def test_reserved_ports_are_never_opened(self):
        actions = plan(
            desired(protocol="tcp_udp", ports=[53, 67, 547, 123]),
            None,
        )
        self.assertEqual({123}, {each.port for each in actions.open})

    def test_listeners_wait_for_their_channel_but_are_not_closed_for_it(self):
        early = desired(may_open=False)
        self.assertEqual(set(), plan(early, None).open)
        self.assertEqual(NOTHING, plan(early, converged()))

    def test_port_mode_admits_only_the_subnets(self):
        wanted = desired(binding=samples.binding(mode="port"))
        [binding] = plan(wanted, None).bind
        self.assertEqual(("10.0.0.0/24",), binding.source_cidrs)
        [binding] = plan(dataclasses.replace(wanted, cidrs=()), None).bind
        self.assertEqual((), binding.source_cidrs)

    def test_only_a_fresh_plan_removes(self):
        self.assertTrue(
            plan(DesiredNetwork("blue", True), converged()).remove_network
        )
        self.assertEqual(
            NOTHING, plan(DesiredNetwork("blue", False), converged())
        )
        other = samples.binding("b2")
        self.assertEqual(
            {"b1"}, plan(desired(binding=other), converged()).unbind
        )
        stale = plan(desired(False, binding=other), converged())
        self.assertEqual((set(), set()), (stale.unbind, stale.close))

    def test_a_saved_plan_replaces_nothing(self):
        narrow = samples.binding(port_ids=[samples.CHANNEL])
        older = dataclasses.replace(
            desired(False, binding=narrow), callers=b""
        )
        self.assertEqual(NOTHING, plan(older, converged()))

    def test_a_saved_plan_follows_a_namespace_that_is_made_again(self):
        new = HERE._replace(inode=2)
        self.assertEqual(
            Actions(
                "blue",
                close={LISTENER},
                open={LISTENER._replace(endpoint=new)},
            ),
            plan(desired(False, new), converged(), orphaned=[LISTENER]),
        )

    def test_a_saved_plan_opens_only_what_the_relay_held(self):
        held = planner.held([converged()])
        again = HERE._replace(inode=2)
        for saved, expected in (
            (desired(False, again), {LISTENER._replace(endpoint=again)}),
            (desired(False, ports=[22, 1688]), set()),
            (desired(False, protocol="tcp_udp"), set()),
            (desired(False, HERE._replace(namespace="red")), set()),
            (desired(False, binding=samples.binding("b2")), set()),
        ):
            actions = plan(planner.still_open(saved, held), converged())
            self.assertEqual(expected, actions.open)

    def test_routes(self):
        for endpoints, routes, bound, fresh, expected in (
            ((HERE,), (), True, False, {HERE: True}),
            ((HERE,), (HERE,), True, True, {}),
            ((HERE,), (HERE,), False, True, {HERE: False}),
            ((HERE,), (HERE,), False, False, {}),
            ((), (HERE,), True, False, {HERE: False}),
        ):
            site = Site("qrouter", endpoints, routes=routes)
            self.assertEqual(expected, planner.plan_routes(site, bound, fresh))

    def test_a_tag_survives_the_relay_and_a_foreign_one_is_recognised(self):
        odd = LISTENER._replace(endpoint=HERE._replace(namespace='a "|b'))
        self.assertEqual(odd, Listener.from_tag(odd.tag))
        for tag in ("", "7", "[1]", odd.tag.replace("[1,", "[2,", 1)):
            self.assertIsNone(Listener.from_tag(tag))
