"""A short, seeded run of every fuzz target."""

import os
import subprocess
import sys

from channelsvc.tests import base
from channelsvc.tests.fuzz.targets import TARGETS

# The other two options would let the clock decide which inputs are tried.
REPEATABLE = "-seed=1", "-reload=0", "-max_total_time=0"


class FuzzTest(base.TestCase):
    def test_no_target_finds_a_fault(self):
        command = [sys.executable, "-m", "channelsvc.tests.fuzz"]
        done = subprocess.run(
            [*command, "-runs=3000", *REPEATABLE],
            env=os.environ | {"PYTHONHASHSEED": "0"},
            cwd=self.temp_dir(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        self.assertEqual(0, done.returncode, done.stdout[-4000:])
        self.assertEqual(len(TARGETS), done.stdout.count("Done 3000 runs"))
