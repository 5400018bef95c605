"""Horizon with the panels, installed as the install guide says."""

import argparse
import os
import shutil
import signal
import socket
import urllib.request

from channelsvc.sandbox import backends
from channelsvc.tests import daemon, servers
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.channels import deployment
from channelsvc.tests.cloud.lab.machines import hosts, namespaces
from channelsvc.tests.cloud.lab.openstack import accounts, wsgi
from channelsvc.tests.cloud.lab.workloads import guests, tenants

PORT = 8000
URL = f"http://controller:{PORT}"
_HOME = layout.STATE / "horizon"
_READY = _HOME / "ready"
# Python would import the panels from the checkout, if it were started there.
_ENTER = [
    *("env", f"--chdir={layout.ETC}"),
    f"PATH={layout.HORIZON_BIN}:{os.defpath}",
    "DJANGO_SETTINGS_MODULE=openstack_dashboard.settings",
]


def service(*options: str) -> daemon.Daemon:
    return wsgi.service(
        "horizon",
        "horizon_wsgi",
        PORT,
        hosts.CONTROLLER,
        [*_ENTER, "gunicorn", *options],
    )


def start(*options: str) -> None:
    """Start the channel service and Horizon, unless they run."""
    horizon = service(*options)
    if not horizon.pid:
        _install()
        horizon.launch()
    deployment.start()
    if not _READY.exists():
        # The first page compiles the styles, which outlasts a probe.
        _await_login_page(horizon)
        _READY.touch()


def _await_login_page(horizon: daemon.Daemon) -> None:
    horizon.ready = lambda: daemon.listening("controller", PORT)
    horizon.wait()
    try:
        urllib.request.urlopen(URL, timeout=daemon.PATIENCE).close()
    except OSError as error:
        raise daemon.DaemonError(
            f"Horizon failed ({error}):\n{horizon.log_tail()}"
        ) from None


def _install() -> None:
    virtualenv = layout.HORIZON_BIN.parent
    local = next(virtualenv.glob("lib/*/*/openstack_dashboard/local"), None)
    if not local:
        raise namespaces.CloudError(
            "Horizon is missing: run tools/setup horizon"
        )
    _READY.unlink(missing_ok=True)
    if not _HOME.exists():
        # Only the cloud's own view of the virtualenv changes.
        shutil.copytree(local, _HOME / "local")
        daemon.run("mount", "--bind", _HOME / "local", local)
    shutil.copy(
        layout.ETC / "horizon_settings.py", local / "local_settings.py"
    )
    daemon.run(*_ENTER, "bash", "-e", layout.GUIDE_FILES / "dashboard.sh")
    daemon.run(*_ENTER, "django-admin", "collectstatic", "--noinput", "--link")


def show_demo(arguments: argparse.Namespace) -> None:
    """Serve on a socket of the real machine, with something to look at."""
    # Given one socket, gunicorn opens none itself.
    with socket.create_server((hosts.CONTROLLER.address, PORT)) as inside:
        inside.set_inheritable(True)
        sockets = arguments.socket, inside.fileno()
        start(*(f"--bind=fd://{each}" for each in sockets))
    backend = backends.http_backend("backend", layout.BACKEND_ADDRESS)
    accounts.user("admin").channel.create(
        "channel",
        name="monitoring",
        description="Answers with the caller's identity",
        protocol="http",
        ports=[8082],
        backends=[{"host": "backend", "port": backend.port}],
        visibility="public",
    )
    network = tenants.Network(accounts.user("alice"), "blue")
    network.boot(guests.Guest("alicevm"), "10.0.0.10")
    print(
        f"\nHorizon: http://127.0.0.1:{arguments.port}/project/channels/\n"
        f"Log in as alice, a tenant, or as admin. "
        f"The password is {servers.PASSWORD}\n"
        "Bind monitoring to blue, then dial it from her server:\n"
        "  sudo tools/cloud exec ip netns exec alicevm "
        "curl http://169.254.169.254:8082/\n"
        "Press Ctrl-C to end the cloud.",
        flush=True,
    )
    signal.pause()
