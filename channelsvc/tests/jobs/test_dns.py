"""dig to unbound."""

import re

from channelsvc.model.intent.binding import LINK_LOCAL_IPV6
from channelsvc.sandbox.topology import DEVICE
from channelsvc.tests import manual
from channelsvc.tests.jobs import base

# 8 kB in all, where unbound sends at most 4 kB in a datagram.
TEXTS = [f'"{number:0200}"' for number in range(40)]


class DnsTest(base.JobTestCase):
    def dig(self, *words, server=base.HOST):
        # dig ignores an answer from any address but the one that it dialled.
        return self.run_in(
            self.alice, "dig", "-r", f"@{server}", "+timeout=30", *words
        )

    def test_an_answer_too_large_for_udp_comes_over_tcp(self):
        records = "\n".join(
            f"    local-data: 'big.example.com. TXT {text}'" for text in TEXTS
        )
        page = (manual.PAGES / "jobs/dns.rst").read_text()
        records += "\n" + "\n".join(re.findall(r"(?m)^ +local-.*$", page))
        config = self.configure("unbound.conf", records=records)
        server = self.serve("unbound", 53, "unbound", "-dd", "-c", config)
        self.bind(self.offer("dns"), self.blue)
        server.wait()

        for address in base.HOST, f"{LINK_LOCAL_IPV6}%{DEVICE}":
            small = self.dig("www.example.com", server=address)
            self.assertIn("192.0.2.80", small)
            self.assertIn("(UDP)", small)

        name = "pypi.example.com"
        self.assertEqual(base.HOST, self.dig("+short", name).strip())
        self.assertEqual("", self.dig("+short", name, "AAAA").strip())

        large = self.dig("big.example.com", "TXT")
        self.assertIn("Truncated, retrying in TCP mode", large)
        self.assertEqual([], [text for text in TEXTS if text not in large])
