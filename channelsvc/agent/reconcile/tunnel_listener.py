"""The host's tunnel listener: its key, its socket, and its registration."""

from collections.abc import Callable
import contextlib
import ipaddress
import logging
import pathlib

from oslo_config import cfg

from channelsvc.agent import state_dir
from channelsvc.agent.status import SERVING, Outcome, too_old
from channelsvc.background import Task, TryAgain
from channelsvc.host import framing, ticket
from channelsvc.model.wire.tunnel import TunnelEndpoint
from channelsvc.relay.api.client import RelayClient, RelayGone
from channelsvc.rpc import conductor as rpc

LOG = logging.getLogger(__name__)

_NOT_SET = Outcome(
    "failed",
    "a host takes no connections into guests; ask the operator to set [agent] "
    "tunnel_host there",
    "no_tunnel_listener",
)
_CANNOT_LISTEN = Outcome(
    "failed",
    "a host cannot open its tunnel listener; its agent's log has the cause",
    "no_tunnel_listener",
)
_REGISTERING = Outcome("waiting", "a host is registering its tunnel listener")
_UNREGISTERED = Outcome(
    "failed",
    "a host cannot register its tunnel listener; its agent's log has the "
    "cause",
    "no_tunnel_listener",
)


class TunnelListener:
    """The reconciler calls ``apply``. ``task`` tells the conductors.

    ``on_change`` is called when ``outcome`` has changed in that task.
    """

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        conductor: rpc.ConductorClient,
        on_change: Callable[[], None],
    ) -> None:
        """:raises ValueError: if ``tunnel_host`` names no one address."""
        self._conf, self._conductor = conf, conductor
        self._on_change = on_change
        self._address: str | None = conf.agent.tunnel_host
        if (
            self._address
            and ipaddress.ip_address(self._address).is_unspecified
        ):
            raise ValueError(
                f"[agent] tunnel_host is {self._address}, which others cannot "
                "dial; give this host's address on the management network"
            )
        self._path = pathlib.Path(
            conf.state_path, state_dir.DIRECTORY, state_dir.TUNNEL_KEY
        )
        self._key = b""
        self._fault: Outcome | None = None if self._address else _NOT_SET
        self._logged = ""
        self._open: TunnelEndpoint | None = None
        self._registered: TunnelEndpoint | None = None
        self._unregistered = _REGISTERING
        self.task = Task("Registering the tunnel listener", self._register)

    @property
    def outcome(self) -> Outcome:
        """What an inbound binding's status says of the listener."""
        known = self._open and self._open == self._registered
        return self._fault or (SERVING if known else self._unregistered)

    @property
    def needs_retry(self) -> bool:
        return self._fault is _CANNOT_LISTEN

    def apply(self, relay: RelayClient) -> None:
        """Give a relay the listener and the key, or take them from it."""
        if not self._address:
            relay.close_tunnel_listener()
            return
        if not relay.takes_tunnels:
            self._fault = too_old("relay", "relay_too_old")
            return
        self._key = self._key or _load_key(self._path)
        try:
            port = self._listen(relay, self._address)
        except RelayGone:
            raise
        except (OSError, framing.Rejected) as error:
            self._fault = _CANNOT_LISTEN
            if str(error) != self._logged:
                self._logged = str(error)
                LOG.error(
                    "Cannot take tunnels on %s port %d: %s. Check [agent] "
                    "tunnel_host and tunnel_port",
                    self._address,
                    self._conf.agent.tunnel_port,
                    error,
                )
            return
        self._fault, self._logged = None, ""
        self._open = TunnelEndpoint(
            address=self._address, port=port, key=self._key.hex()
        )
        if self._open != self._registered:
            self.task.trigger()

    def _listen(self, relay: RelayClient, address: str) -> int:
        port = self._conf.agent.tunnel_port
        if self._open and not port:
            # Callers know the last one, so keep it after a relay's crash.
            with contextlib.suppress(OSError):
                return relay.listen_for_tunnels(
                    address, self._open.port, self._key
                )
        return relay.listen_for_tunnels(address, port, self._key)

    def _register(self) -> None:
        """Register the listener, or withdraw one that this host once had."""
        wanted, before = self._open, self.outcome
        retired = not self._address and self._path.exists()
        if not (wanted or retired):
            return
        try:
            # It is not stored until a conductor has had this host's report.
            stored = self._conductor.register_tunnel(self._conf.host, wanted)
        except rpc.Unavailable as error:
            self._unregistered = _UNREGISTERED
            raise TryAgain(error) from None
        else:
            self._registered = wanted if stored else None
            self._unregistered = _REGISTERING
        finally:
            if self.outcome != before:
                self._on_change()
        if retired:
            with contextlib.suppress(OSError):
                self._path.unlink()


def _load_key(path: pathlib.Path) -> bytes:
    """Return the host's key, and make one if there is none."""
    with contextlib.suppress(OSError):
        if len(key := path.read_bytes()) == ticket.KEY_BYTES:
            return key
    key = ticket.new_host_key()
    try:
        state_dir.replace(path, key, durable=True)
    except OSError as error:
        LOG.warning("The tunnel key will change at the next start: %s", error)
    return key
