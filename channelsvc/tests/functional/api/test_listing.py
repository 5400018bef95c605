import sqlalchemy as sa

from channelsvc.tests import api


class ListingTest(api.ApiTestCase):
    def walk(self, path, key, user="admin"):
        """Follow the next links; return all the items."""
        items = []
        while path:
            page = self.request("GET", path, user=user).json()
            self.assertTrue(page[key], page)
            items += page[key]
            links = page[f"{key}_links"]
            path = links and links[0]["href"]
        return items

    def names(self, query):
        found = self.call("GET", f"/channels?{query}")
        return "".join(channel["name"] for channel in found)

    def test_pages_hold_each_item_once_in_any_order(self):
        for port, name in enumerate("babcab", 1):
            self.channel(
                port, name=name, protocol="udp" if port % 2 else "tcp"
            )
        self.channel(visibility="private")
        made = self.call("GET", "/channels", user="alice")
        self.assertEqual([1, 2, 3, 4, 5, 6], [c["ports"][0] for c in made])
        by_id = sorted(made, key=lambda each: each["id"])
        mixed = sorted(by_id, key=lambda each: each["protocol"])
        mixed.sort(key=lambda each: each["name"], reverse=True)
        for sort, expected in (
            ("created_at", made),
            ("created_at:desc", made[::-1]),
            ("name", sorted(by_id, key=lambda each: each["name"])),
            ("name:desc,protocol:asc", mixed),
        ):
            path = f"/channels?limit=2&sort={sort}"
            self.assertEqual(expected, self.walk(path, "channels", "alice"))

    def test_every_list_pages(self):
        for port, project in (1, "alice"), (2, "bob"):
            self.rule(self.channel(port), project_ids=[project])
            self.set_quota(project, channels=port)
            self.report(host=project.upper())
        for key in "bindings", "networks", "rules", "quotas", "agents":
            whole = self.call("GET", f"/{key}")
            self.assertEqual(2, len(whole))
            self.assertEqual(whole, self.walk(f"/{key}?limit=1", key))

    def test_filters(self):
        self.channel(name="a", tags=["x", "y"])
        self.channel(name="b", tags=["x"], enabled=False)
        self.channel(name="%", protocol="udp")
        for query, expected in {
            "name=a": "a",
            "name=A": "",
            "name=%25": "%",
            "enabled=False": "b",
            "protocol=tcp&enabled=true": "a",
            "tags=x,y": "a",
            "tags-any=y,x": "ab",
            "not-tags=x,y": "b%",
            "not-tags-any=x,y": "%",
        }.items():
            self.assertEqual(expected, self.names(query), query)
        self.report(host="up")
        self.report(host="down", age=3600)
        for alive, host in (True, "up"), (False, "down"):
            (agent,) = self.call("GET", f"/agents?alive={alive}")
            self.assertEqual((alive, host), (agent["alive"], agent["host"]))

    def test_bad_queries_are_named(self):
        hidden = self.channel(visibility="private")
        for query, words in {
            "limit=0": "limit",
            "limit=1001": "1000",
            "limit=1&limit=2": "twice",
            "sort=secrets": "created_at",
            "sort=name:up": "sort",
            "nmae=x": "name",
            "name=%00": "U+0000",
            "name=%ff": "UTF-8",
            f"marker={hidden}": "marker",
        }.items():
            self.refused(400, words, "GET", f"/channels?{query}", user="alice")

    def test_a_page_takes_as_many_statements_for_100_as_for_1(self):
        self.api.publish(*(self.make_network("alice") for _ in range(100)))
        # A page that has any secret takes one statement more.
        first = self.channel(1, protocol="http", signing_secret="x")
        self.rule(first, all_networks=True)
        for index in range(5):
            self.set_quota(f"p{index}", channels=1)
            channel = self.channel(
                index + 2, protocol="http", signing_secret="x"
            )
            self.rule(channel, network_ids=[self.blue])
            self.report(self.bindings(limit=5)[index], host=f"node{index}")
        statements = []
        sa.event.listen(
            self.api.database.engine,
            "before_cursor_execute",
            lambda *arguments: statements.append(arguments[2]),
        )

        def count(path, user):
            statements.clear()
            self.assertTrue(self.call("GET", path, user=user))
            # Only a binding that no host has needs a look at all agents.
            over_all = sum("min(CASE" in each for each in statements)
            self.assertLessEqual(over_all, 1)
            return len(statements) - over_all

        for user, keys in (
            ("alice", "bindings networks channels"),
            ("admin", "bindings networks channels rules quotas agents"),
        ):
            for key in keys.split():
                self.assertEqual(
                    count(f"/{key}?limit=1", user),
                    count(f"/{key}?limit=100", user),
                    key,
                )
