"""Searching and sorting lists, which the integration suite repeats."""

from channelsvc.tests import api

#: In order. SQLite folds no accented letter, and code points put "Z" first.
NAMES = ["100%_", "alpha", "Beta", "éclair", "ÉCOLE", "Straße", "Zulu"]


class SearchingTests:
    """For an ``ApiTestCase`` on any database."""

    def fill(self):
        """Give every list an entry for each name."""
        for number, name in enumerate(reversed(NAMES)):
            channel = self.channel(9000 + number, name=name)
            network = self.network("carol", name=name)
            declined = self.network("bob", name=name)
            self.rule(channel, name=name, network_ids=[network, declined])
            self.call(
                "PUT", f"/networks/{declined}/channels", {"channels": []}
            )
            self.report(host=name)

    def walk(self, path, key, user="admin", **query):
        """Return one field of every item, two to a page."""
        found, more = [], {"params": query | {"limit": 2}}
        while path:
            response = self.request(
                "GET", path, user=user, headers=api.LATEST, **more
            )
            self.assertEqual(200, response.status_code, response.text)
            items, links = response.json().values()
            found += [item[key] for item in items]
            path, more = links and links[0]["href"], {}
        return found

    def test_lists_search_and_sort_without_regard_to_case(self):
        self.fill()
        for path, key, narrowed in (
            ("/channels", "name", {}),
            ("/networks", "name", {"project_id": "carol"}),
            ("/bindings", "channel_name", {}),
            ("/bindings", "network_name", {}),
            ("/rules", "name", {}),
            ("/rules", "channel_name", {}),
            ("/opt_outs", "network_name", {}),
            ("/agents", "host", {}),
        ):
            for query, expected in (
                ({"sort": key}, NAMES),
                ({"sort": f"{key}:desc"}, NAMES[::-1]),
                ({"sort": key, "search": "A"}, [*NAMES[1:4], "Straße"]),
                ({"sort": key, "search": "Éc"}, ["éclair", "ÉCOLE"]),
                ({"search": "STRASS"}, ["Straße"]),
                ({"search": "%"}, ["100%_"]),
                ({"search": "a_"}, []),
            ):
                found = self.walk(path, key, **query | narrowed)
                self.assertEqual(expected, found, (path, query))

    def test_quotas_that_differ_only_in_case_are_each_listed_once(self):
        projects = ["AB", "Ab", "ab", "B", "c"]
        for project in reversed(projects):
            self.set_quota(project, channels=1)
        self.assertEqual(projects, self.walk("/quotas", "project_id"))
        found = self.walk("/quotas", "project_id", search="b")
        self.assertEqual(projects[:4], found)


class SearchingTest(SearchingTests, api.ApiTestCase):
    def test_an_id_is_found_by_its_start(self):
        self.channel(8083)
        wanted = self.channel()
        found = self.walk("/channels", "id", search=wanted[:8].upper())
        self.assertEqual([wanted], found)
        self.assertEqual([], self.walk("/channels", "id", search=wanted[:7]))

    def test_a_hidden_networks_name_cannot_be_guessed(self):
        self.set_quota("bob", backend_cidrs=["192.0.2.0/24"])
        channel = self.channel(user="bob")
        self.call("PUT", f"/channels/{channel}/projects/alice", user="bob")
        made = self.bind(channel, self.blue)["id"]
        self.assertEqual([made], self.walk("/bindings", "id", "bob"))
        for user, expected in ("alice", [made]), ("bob", []):
            found = self.walk("/bindings", "id", user, search="blu")
            self.assertEqual(expected, found)

    def test_the_first_microversion_lists_as_it_did(self):
        for name in "a", "B":
            self.channel(name=name)
        listed = self.call("GET", "/channels?sort=name")
        self.assertEqual(["B", "a"], [each["name"] for each in listed])
        self.refused(400, "microversion 1.1", "GET", "/channels?search=a")
        self.refused(400, "sort", "GET", "/bindings?sort=channel_name")
