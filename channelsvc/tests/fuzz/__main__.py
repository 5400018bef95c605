"""``python -m channelsvc.tests.fuzz [TARGET ...] [-libFuzzer=option ...]``

It runs every target unless some are named, each for a minute unless an
option says otherwise.
"""

import ctypes
import os
import pathlib
import sys
import tempfile
import traceback

import atheris

with atheris.instrument_imports(
    include=["channelsvc", "channelclient", "channelguest"]
):
    from channelsvc.tests.fuzz.targets import TARGETS


def fuzz(name, options):
    """Run one target in a child, since libFuzzer ends its process."""
    function, seeds = TARGETS[name]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            pathlib.Path(corpus, str(number)).write_bytes(seed)
        pid = os.fork()
        if pid == 0:
            try:
                defaults = ["-max_total_time=60", "-max_len=4096"]
                atheris.Setup([name, *defaults, *options, corpus], function)
                atheris.Fuzz()
            except Exception:
                traceback.print_exc()
            finally:
                # Unlike os._exit, this lets libFuzzer save the input.
                ctypes.CDLL(None).exit(1)
        return os.waitpid(pid, 0)[1] == 0


def main(arguments):
    options = [each for each in arguments if each.startswith("-")]
    names = [each for each in arguments if each not in options] or TARGETS
    if unknown := set(names) - set(TARGETS):
        return f"no target {min(unknown)}; there are: {', '.join(TARGETS)}"
    failed = [name for name in names if not fuzz(name, options)]
    return f"faults in: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
