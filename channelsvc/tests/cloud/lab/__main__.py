"""The command line of ``tools/cloud``."""

import argparse
import os
import pathlib
import socket
import sys

from channelsvc.sandbox.demo import transcript
from channelsvc.tests import daemon
from channelsvc.tests.cloud.lab import cache, commands, layout, releases
from channelsvc.tests.cloud.lab.channels import dashboard
from channelsvc.tests.cloud.lab.machines import namespaces
from channelsvc.tests.cloud.lab.openstack import accounts, neutron

_REENTER = [sys.executable, "-m", str(__package__), "--inside"]


def _create(
    cloud: namespaces.Namespaces, arguments: argparse.Namespace
) -> None:
    release = releases.BY_BACKEND[arguments.backend]
    cloud.create(arguments.backend, release, arguments.lifetime)


def _up(cloud: namespaces.Namespaces, arguments: argparse.Namespace) -> int:
    _create(cloud, arguments)
    return _boot(cloud, arguments)


def _boot(cloud: namespaces.Namespaces, arguments: argparse.Namespace) -> int:
    status = 1
    try:
        status = cloud.run([*_REENTER, "up", arguments.backend])
    finally:
        if status:
            cloud.destroy()
            print(f"The logs are in {cloud.state}/log", file=sys.stderr)
    return status


def _down(cloud: namespaces.Namespaces, arguments: argparse.Namespace) -> int:
    cloud.destroy()
    return 0


def _briefly(
    cloud: namespaces.Namespaces,
    arguments: argparse.Namespace,
    *command: str,
    pass_fds: tuple[int, ...] = (),
) -> int:
    _create(cloud, arguments)
    try:
        return _boot(cloud, arguments) or cloud.run(command, pass_fds)
    finally:
        cloud.destroy()


def _demo(cloud: namespaces.Namespaces, arguments: argparse.Namespace) -> int:
    return _briefly(cloud, arguments, *_REENTER, "demo")


def _dashboard(
    cloud: namespaces.Namespaces, arguments: argparse.Namespace
) -> int:
    # A socket stays in the namespace that made it, so Horizon can answer on
    # this machine's loopback while the cloud has no link to it.
    with socket.create_server(("127.0.0.1", arguments.port)) as listener:
        return _briefly(
            cloud,
            arguments,
            *(*_REENTER, "dashboard", f"--socket={listener.fileno()}"),
            f"--port={listener.getsockname()[1]}",
            pass_fds=(listener.fileno(),),
        )


def _test(cloud: namespaces.Namespaces, arguments: argparse.Namespace) -> int:
    return _briefly(
        cloud,
        arguments,
        *("stestr", "--repo-url", str(layout.STATE), "--top-dir", "."),
        *("--test-path", "channelsvc/tests/cloud", "run", "--serial"),
        *arguments.filters,
    )


def _enter(cloud: namespaces.Namespaces, arguments: argparse.Namespace) -> int:
    return cloud.run([*_REENTER, *sys.argv[1:]])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tools/cloud",
        description="Run a throwaway OpenStack in sealed namespaces.",
    )
    parser.add_argument(
        "--state",
        type=pathlib.Path,
        default=cache.DIRECTORY / "state",
        help="the cloud's data and logs (default: .cloud/state)",
    )
    parser.add_argument(
        "--inside", action="store_true", help=argparse.SUPPRESS
    )
    parser.set_defaults(outer=_enter)
    verbs = parser.add_subparsers(dest="command", required=True)

    booting = argparse.ArgumentParser(add_help=False)
    booting.add_argument(
        "backend",
        choices=neutron.BACKENDS,
        nargs="?",
        default="ovn",
        help=f"ovs runs OpenStack {releases.OLDEST.name}, and ovn the newest",
    )
    booting.add_argument(
        "--lifetime",
        type=int,
        default=7200,
        metavar="SECONDS",
        help="end the cloud after this long (default: %(default)s)",
    )
    acting = argparse.ArgumentParser(add_help=False)
    acting.add_argument(
        "-u",
        "--user",
        choices=["admin", *accounts.TENANTS, *accounts.SERVICE_USERS],
        default="admin",
    )

    command = verbs.add_parser("up", parents=[booting], help="boot a cloud")
    command.set_defaults(outer=_up, inner=commands.boot)
    command = verbs.add_parser("down", help="end it, and keep its logs")
    command.set_defaults(outer=_down)
    command = verbs.add_parser(
        "deploy", help="install and start the channel service in it"
    )
    command.set_defaults(inner=commands.deploy)

    command = verbs.add_parser(
        "demo", parents=[booting], help="boot a cloud, show the demo, end it"
    )
    command.set_defaults(outer=_demo, inner=commands.show_demo)
    command = verbs.add_parser(
        "dashboard", parents=[booting], help="boot a cloud, and serve Horizon"
    )
    command.add_argument(
        "--port", type=int, default=0, help="on 127.0.0.1 (default: any)"
    )
    command.add_argument("--socket", type=int, help=argparse.SUPPRESS)
    command.set_defaults(outer=_dashboard, inner=dashboard.show_demo)
    command = verbs.add_parser(
        "test", parents=[booting], help="boot a cloud, run its tests, end it"
    )
    command.add_argument("filters", nargs="*", metavar="REGEX")
    command.set_defaults(outer=_test)

    command = verbs.add_parser(
        "exec", parents=[acting], help="run a command or a shell, logged in"
    )
    command.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND")
    command.set_defaults(inner=commands.execute)

    command = verbs.add_parser(
        "plug", parents=[acting], help="boot a server, as netns NAME"
    )
    command.add_argument("name", type=_guest_name, metavar="NAME")
    command.add_argument("network", metavar="NETWORK")
    command.add_argument("--no-dhcp", action="store_true")
    command.set_defaults(inner=commands.plug)
    command = verbs.add_parser("unplug", help="delete a server and port")
    command.add_argument("name", type=_guest_name, metavar="NAME")
    command.set_defaults(inner=commands.unplug)

    for verb in ("start", "stop", "restart"):
        command = verbs.add_parser(verb, help=f"{verb} one service")
        command.add_argument("service", metavar="SERVICE")
        command.set_defaults(inner=commands.control)
    return parser


def _guest_name(text: str) -> str:
    if not (text.isascii() and text.isalnum() and len(text) <= 12):
        raise argparse.ArgumentTypeError(
            f"{text!r} cannot name a device: use up to 12 letters and digits"
        )
    return text


def main() -> int | str:
    arguments = _parser().parse_args()
    if os.geteuid() != 0:
        return "tools/cloud: Open vSwitch and Neutron need root: use sudo"
    try:
        if arguments.inside:
            arguments.inner(arguments)
            return 0
        return int(
            arguments.outer(namespaces.Namespaces(arguments.state), arguments)
        )
    except (
        namespaces.CloudError,
        daemon.DaemonError,
        transcript.StepFailed,
        OSError,
    ) as error:
        return f"tools/cloud: {error}"
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
