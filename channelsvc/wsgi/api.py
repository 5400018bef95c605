"""The REST API as ``channelsvc.wsgi.api:application``.

It reads channelsvc.conf from the usual places, or the files that
``OS_CHANNELSVC_CONFIG_FILES`` lists with ``;`` between them. A relative name
there is taken from ``OS_CHANNELSVC_CONFIG_DIR``, or /etc/channelsvc.
"""

from collections.abc import Iterable
import os
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from channelsvc import stuck_threads
from channelsvc.api import deploy
from channelsvc.api.context.resources import Resources
from channelsvc.background import Task
from channelsvc.cmd import launch
from channelsvc.rpc import transport


def _load() -> WSGIApplication:
    directory = os.environ.get("OS_CHANNELSVC_CONFIG_DIR")
    names = os.environ.get(
        "OS_CHANNELSVC_CONFIG_FILES", "channelsvc.conf" if directory else ""
    )
    files = [
        os.path.join(directory or "/etc/channelsvc", name)
        for name in names.split(";")
        if name
    ]
    # The command line is the WSGI server's, not ours.
    conf = launch.configure([f"--config-file={file}" for file in files])
    api = deploy.application(Resources(conf, transport.connect(conf)))
    checks = Task(
        "Looking for stuck threads",
        stuck_threads.check,
        stuck_threads.INTERVAL,
    )

    def serve(
        environ: WSGIEnvironment, start: StartResponse
    ) -> Iterable[bytes]:
        checks.start()  # Late, as a WSGI server may fork after loading.
        return api(environ, start)

    return serve


application = _load()
