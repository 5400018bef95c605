"""What the agent puts off loading stays unloaded, and works when used."""

import subprocess
import sys

from channelsvc.tests import base

SCRIPT = """
import contextlib, sys
from channelsvc.cmd import agent
with contextlib.suppress(SystemExit):
    agent.main(["--version"])
print([x for x in agent.UNUSED if hasattr(sys.modules[x], "__file__")])
import html
from channelsvc.model.wire.hint import Hint
print(Hint.__pydantic_complete__, html.escape("<"), Hint(changes=[]).changes)
"""


class LazyImportsTest(base.TestCase):
    def test_the_agent_loads_them_only_on_use(self):
        shown = subprocess.check_output(
            [sys.executable, "-c", SCRIPT], text=True
        )
        self.assertEqual(["[]", "False &lt; []"], shown.splitlines()[1:])
