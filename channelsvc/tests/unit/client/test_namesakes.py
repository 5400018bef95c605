"""Channels that have the same name."""

from unittest import mock

from channelclient import errors
from channelsvc.tests.unit.client import base

FIELDS = {"protocol": "tcp", "ports": [9], "backends": [{"host": "192.0.2.1"}]}


class NamesakeTest(base.ApiTestCase):
    def setUp(self):
        super().setUp()
        self.admin.quotas.update("alice", backend_cidrs=["192.0.2.0/24"])

    def test_a_name_means_the_callers_own_channel_first(self):
        hers = self.alice.channels.create(name="web", **FIELDS)
        public = self.offer("web")
        for user, channel in (
            ("admin", public),
            ("alice", hers),
            ("bob", public),
        ):
            self.assertEqual(channel.id, self.json("show web", user)["id"])
        self.open_on(self.blue, public)
        self.cli("bind web blue", "alice")
        self.cli("unbind web blue", "alice")
        self.assertEqual(
            [public.id], self.column("binding list", "Channel ID")
        )
        self.offer("web", project_id="carol")
        self.fails("show web", "More than one", public.id, user="bob")

    def test_or_show_looks_only_in_the_project(self):
        line = f"create web {base.WEB} --or-show"
        public = self.json(f"{line} --public")
        self.assertEqual(public, self.json(f"{line} --description other"))
        hers = self.json(line, "alice")
        self.assertEqual("alice", hers["project_id"])
        self.assertEqual(hers, self.json(f"{line} --project alice"))
        self.assertEqual(2, len(self.json("list")))
        self.offer("web")
        self.fails(line, "More than one", public["id"])

    def test_the_loser_of_a_race_gets_the_winners_channel(self):
        channels, winner = self.admin.channels, self.offer("web")
        with mock.patch.object(
            channels, "find_own", side_effect=[None, winner]
        ):
            found = channels.find_or_create(name="web", **FIELDS)
        self.assertEqual((winner, False), found)
        self.assertEqual(1, len([*channels.list()]))

    def test_an_older_service_needs_the_project_named(self):
        create = self.connect(
            "admin", api_version="1.1"
        ).channels.find_or_create
        self.assertRaises(errors.ChannelError, create, name="a", **FIELDS)
        new = [create(name="a", project_id="p", **FIELDS)[1] for _ in "12"]
        self.assertEqual([True, False], new)
