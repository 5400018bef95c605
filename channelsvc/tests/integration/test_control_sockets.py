"""Other users of the host, as real processes, at the data plane's sockets."""

import pwd
import subprocess
import sys

from channelsvc.sandbox import waiting
from channelsvc.standalone import settings
from channelsvc.tests import end_to_end

# It starts inside the socket's directory, so closed parents prove nothing.
DIAL = """\
import os, socket, sys
os.setgroups([])
os.setgid(int(sys.argv[1]))
os.setuid(int(sys.argv[1]))
sock = socket.socket(socket.AF_UNIX)
sock.settimeout(30)
try:
    sock.connect(sys.argv[2])
    sock.sendall(b"nonsense")
    print("answered" if sock.recv(1) else "refused")
except (PermissionError, ConnectionResetError, BrokenPipeError):
    print("refused")
"""


class ControlSocketTest(end_to_end.EndToEndTestCase):
    CONFIG = (
        "[relay]\nagent_user = bin\n[bus:embedded]\n"
        f"transport_url = {settings.EMBEDDED_BUS}\nexchanges = dbaas\n"
    )

    def dial(self, user, part, name):
        uid = pwd.getpwnam(user).pw_uid
        return subprocess.check_output(
            [sys.executable, "-I", "-S", "-c", DIAL, str(uid), name],
            cwd=self.service.state_path / part,
            text=True,
        ).strip()

    def test_only_the_agents_user_gets_in(self):
        self.bind(self.web_channel(), self.blue)
        self.assertEqual("answered", self.dial("bin", "relay", "control.sock"))
        # HAProxy's user must not control the relay or the bridge either.
        for user in "daemon", "nobody":
            for part in "relay", "bridge":
                self.assertEqual(
                    "refused", self.dial(user, part, "control.sock"), part
                )
        self.assertEqual(
            "refused", self.dial("daemon", "bridge", "guests.sock")
        )
        # The bridge hangs up on nonsense too, so only its log can tell.
        waiting.until(
            lambda: (
                self.service.log_file.read_text().count("Refused user") == 3
            ),
            "the bridge to name each stranger",
        )
        for name in "master.sock", "http.sock", "peers.sock":
            self.assertEqual(
                "refused", self.dial("daemon", "haproxy", name), name
            )
        self.seen_as(self.alice)
