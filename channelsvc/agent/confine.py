"""Run a program without privileges: ``confine USER PROGRAM [ARGUMENT...]``.

This is a program of its own because the agent has threads, and so may not
run Python code between ``fork`` and ``exec``. Never move it: an agent that is
still running while its files are upgraded starts it by this name.
"""

import os
import sys

from channelsvc.agent.spawn import workdir
from channelsvc.host import privileges


def main() -> None:
    user, *command = sys.argv[1:]
    try:
        workdir.make_reachable(user)
        privileges.drop(user)
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot run {command[0]} as {user}: {error}")


if __name__ == "__main__":
    main()
