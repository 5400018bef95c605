"""channelsvc-sandbox: try channels in namespaces that touch nothing else."""

import argparse
import functools
import sys

from channelsvc.sandbox import commands, pid_namespace, seal


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="channelsvc-sandbox",
        description="Run two tenant networks and the whole service in "
        "sealed namespaces. Root is needed only where user namespaces are "
        "not allowed.",
    )
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("demo", help="show and check each step of using it")
    shell = actions.add_parser("shell", help="try it by hand")
    shell.add_argument(
        "command",
        nargs="*",
        help="run this, given after --, in place of $SHELL",
    )
    arguments = parser.parse_args()

    if missing := commands.missing_packages():
        sys.exit(f"{parser.prog}: install {' and '.join(missing)} first")
    try:
        if arguments.action == "demo":
            return pid_namespace.run(commands.demo)
        return pid_namespace.run(
            functools.partial(commands.shell, arguments.command)
        )
    except seal.SealError as error:
        sys.exit(f"{parser.prog}: {error}")
