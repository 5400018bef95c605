"""Serve an OpenStack API under gunicorn."""

import pathlib
import urllib.error
import urllib.request

from channelsvc.tests import daemon
from channelsvc.tests.cloud.lab import hosts, layout


def answers(port: int) -> bool:
    """Tell whether the application is loaded; the socket opens before."""
    try:
        urllib.request.urlopen(f"http://controller:{port}/", timeout=5).close()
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
    scripts: pathlib.Path = layout.BIN,
    /,
    **environment: str,
) -> daemon.Daemon:
    return hosts.CONTROLLER.service(
        name,
        scripts / "gunicorn",
        f"--config={layout.ETC}/gunicorn_settings.py",
        f"--bind={layout.CONTROLLER_ADDRESS}:{port}",
        f"{module}:application",
        ready=lambda: answers(port),
        **environment,
    )
