"""Helpers for tests of diagnoses, for a test case that has ``api``."""

import urllib.parse

from channelsvc.sandbox import waiting


class Diagnosing:
    def diagnose(self, binding, user="admin", **guest):
        query = urllib.parse.urlencode(guest)
        path = f"/bindings/{binding['id']}/diagnosis?{query}"
        return self.api("GET", path, user=user)["diagnosis"]

    def await_hop(self, binding, name, result, words="", never=(), **asking):
        """Wait for a hop to have a result; a failure must be the first.

        :param never: results that it must not have on the way.
        """
        seen = {}

        def reached():
            seen.update(self.diagnose(binding, **asking))
            (hop,) = (each for each in seen["hops"] if each["name"] == name)
            self.assertNotIn(hop["result"], never, hop)
            return (
                hop["result"] == result
                and words in hop["detail"]
                and (result != "failed" or seen["fault"] == name)
                and hop
            )

        try:
            return waiting.until(reached, name, timeout=60)
        except TimeoutError:
            self.fail(f"{name} is not {result} with {words!r}: {seen}")

    def await_fault(self, binding, name, words, **asking):
        """Return the command that should fix it."""
        hop = self.await_hop(binding, name, "failed", words, **asking)
        self.assertNotEqual("", hop["remedy"])
        return hop["command"]
