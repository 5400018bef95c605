"""Serve an OpenStack API under gunicorn."""

from collections.abc import Sequence
import urllib.error
import urllib.request

from channelsvc.tests import daemon
from channelsvc.tests.cloud.lab import layout
from channelsvc.tests.cloud.lab.machines import hosts


def answers(port: int, host: hosts.Host = hosts.CONTROLLER) -> bool:
    """Tell whether the application is loaded; the socket opens before."""
    try:
        urllib.request.urlopen(
            f"http://{host.name}:{port}/", timeout=5
        ).close()
    except urllib.error.HTTPError as error:
        error.close()
        return error.code < 500
    except OSError:
        return False
    return True


def service(
    name: str,
    module: str,
    port: int,
    host: hosts.Host = hosts.CONTROLLER,
    gunicorn: Sequence[str] = (f"{layout.BIN}/gunicorn",),
    /,
    **environment: str,
) -> daemon.Daemon:
    return host.service(
        name,
        *gunicorn,
        f"--config={layout.ETC}/gunicorn_settings.py",
        f"--bind={host.address}:{port}",
        f"{module}:application",
        ready=lambda: answers(port, host),
        # The queue manager names queues after the process, and would
        # otherwise give every gunicorn on a host the same ones.
        OS_OSLO_MESSAGING_RABBIT__PROCESSNAME=name,
        **environment,
    )
