"""A real service to diagnose, and a way to run the remedies it offers."""

import json
import shlex
import types

from keystoneauth1 import session, token_endpoint

from channelclient.client import Client
from channelsvc.tests import diagnosis, end_to_end
from channelsvc.tests.unit.client.base import Shell


class DiagnosisTestCase(diagnosis.Diagnosing, end_to_end.EndToEndTestCase):
    TIMEOUT = 600

    def mend(self, command, **blanks):
        token = self.service.tokens["admin"]
        link = session.Session(token_endpoint.Token(self.service.url, token))
        self.addCleanup(link.session.close)
        clients = types.SimpleNamespace(channel=Client(link), auth_ref=None)
        words = [str(blanks.get(x, x)) for x in shlex.split(command)]
        self.assertEqual("openstack", words[0])
        self.assertEqual(0, Shell(clients).run(words[1:]), words)

    def assert_discreet(self, binding, fault, *secrets):
        found = self.diagnose(binding, "alice")
        self.assertEqual(fault, found["fault"])
        words = json.dumps(found).replace(binding["id"], "")
        words = words.replace(binding["channel_id"], "")
        for secret in "sandbox", "127.0.0.1", *secrets:
            self.assertNotIn(str(secret), words.replace(self.blue.id, ""))
