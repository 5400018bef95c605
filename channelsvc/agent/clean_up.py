"""Removes what a stopped agent has left on its host, for an uninstall."""

from collections.abc import Callable, Iterator
import contextlib
from functools import partial
import importlib.util
import os
import pathlib
import re
import sys

from oslo_config import cfg

from channelsvc.agent import state_dir
from channelsvc.agent.gateway.metadata import MetadataPorts
from channelsvc.agent.gateway.service import Gateway
from channelsvc.agent.haproxy import backend_sockets
from channelsvc.agent.haproxy.driver import HAProxy
from channelsvc.agent.sites import namespaces, site
from channelsvc.agent.spawn import processes
from channelsvc.agent.sync import plan_file

#: Things to remove: each one's description, and the call that removes it.
_Removals = Iterator[tuple[str, Callable[[], object]]]

# What ``rpc.link_name`` returns.
_PORT_NAME = re.compile(r"channel\.[0-9a-f]{8}-[0-9a-f]{4}")
_LINK_FILE = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}\.(sock|pipe)"
)


def run(conf: cfg.ConfigOpts, dry_run: bool) -> int:
    """Print each thing as it goes, and return the exit status.

    A failure does not keep the other things from being removed.
    """
    errors = []

    @contextlib.contextmanager
    def noting_failure(what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            errors.append(error)
            print(f"channelsvc-agent: {what}: {error}", file=sys.stderr)

    with noting_failure("cannot clean up"), contextlib.ExitStack() as stack:
        # Where no agent has run, taking the lock would leave a directory.
        if not dry_run and _agent_directory(conf).exists():
            stack.enter_context(state_dir.lock(conf.state_path))
        for kind, find in _KINDS.items():
            with noting_failure(f"cannot list {kind}"):
                for what, remove in find(conf):
                    with noting_failure(f"cannot remove {what}"):
                        if not dry_run:
                            remove()
                        print("Would remove" if dry_run else "Removed", what)
    return 1 if errors else 0


def _agent_directory(conf: cfg.ConfigOpts) -> pathlib.Path:
    return pathlib.Path(conf.state_path, state_dir.DIRECTORY)


def _processes(conf: cfg.ConfigOpts) -> _Removals:
    for name in processes.recorded(conf.state_path):
        yield f"process {name}", partial(processes.stop, conf.state_path, name)


def _routes(conf: cfg.ConfigOpts) -> _Removals:
    for name in sorted(namespaces.names()):
        if site.kind_of(name) != "qrouter":
            continue
        try:
            with namespaces.opened(name) as descriptor:
                router = namespaces.read(name, descriptor)
        except OSError:
            if os.path.ismount(namespaces.path(name)):
                raise
            continue  # It has just been deleted, or is only a name.
        for device in router.devices:
            for address in device.routes:
                route = site.Endpoint(
                    name, router.inode, device.index, address
                )
                what = f"route {address} on {device.name} in {name}"
                yield what, partial(namespaces.set_route, route, add=False)


def _gateway_ports(conf: cfg.ConfigOpts) -> _Removals:
    for kind in Gateway, MetadataPorts:
        ports = kind(conf, lambda _: None, lambda _: None)
        yield from ports.everything().items()


def _virtio_ports(conf: cfg.ConfigOpts) -> _Removals:
    # An agent makes this directory before it first plugs a port.
    served_guests = os.path.isdir(conf.guests.directory)
    uri = conf.guests.libvirt_uri
    if not (served_guests and uri and importlib.util.find_spec("libvirt")):
        return
    from channelsvc.agent.guest_rpc.domains import Domains

    with contextlib.closing(Domains(uri)) as domains:
        for server_id in sorted(domains.list()):
            names = sorted(domains.port_names(server_id))
            for name in filter(_PORT_NAME.fullmatch, names):
                what = f"virtio-serial port {name} of server {server_id}"
                yield what, partial(domains.unplug, server_id, name)


def _files(conf: cfg.ConfigOpts) -> _Removals:
    in_guests = pathlib.Path(conf.guests.directory).glob("*/*")
    for path in (
        *(each for each in in_guests if _LINK_FILE.fullmatch(each.name)),
        *_agent_directory(conf).glob(f"{plan_file.FILE}*"),
        *_agent_directory(conf).glob(f"{state_dir.TUNNEL_KEY}*"),
        *backend_sockets.existing(HAProxy(conf).directory),
    ):
        yield f"file {path}", path.unlink


_KINDS = {
    "spawned processes": _processes,
    "routes": _routes,
    "gateway ports": _gateway_ports,
    "virtio-serial ports": _virtio_ports,
    "files": _files,
}
