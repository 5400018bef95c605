"""What the relay has of each network, packed between passes."""

from collections.abc import Iterator, MutableMapping
import itertools
import operator
import pickle

from channelsvc.agent.reconcile.planner import AppliedNetwork
from channelsvc.agent.sync import stored_network
from channelsvc.relay.api.messages import Binding

# A dataclass is several times slower to pickle than its values.
_values = operator.attrgetter(*Binding.__dataclass_fields__)


class AppliedNetworks(MutableMapping[str, AppliedNetwork]):
    """A network that is looked up may be changed in place, until ``pack``."""

    def __init__(self) -> None:
        # Callers stay apart, since the store holds the same bytes.
        self._held: dict[str, AppliedNetwork | tuple[bytes | None, bytes]] = {}
        self._unpacked: set[str] = set()

    def __len__(self) -> int:
        return len(self._held)

    def __iter__(self) -> Iterator[str]:
        return iter(self._held)

    def __contains__(self, network_id: object) -> bool:
        return network_id in self._held

    def __getitem__(self, network_id: str) -> AppliedNetwork:
        self[network_id] = network = _unpack(self._held[network_id])
        return network

    def __setitem__(self, network_id: str, network: AppliedNetwork) -> None:
        self._held[network_id] = network
        self._unpacked.add(network_id)

    def __delitem__(self, network_id: str) -> None:
        del self._held[network_id]
        self._unpacked.discard(network_id)

    def scan(self) -> Iterator[tuple[str, AppliedNetwork]]:
        """Yield every network for reading, and leave each as it is held."""
        return ((key, _unpack(each)) for key, each in self._held.items())

    def pack(self) -> None:
        unpacked, self._unpacked = self._unpacked, set()
        for network_id in unpacked:
            each = _unpack(self._held[network_id])
            bindings = list(map(_values, each.bindings.values()))
            # These bytes never leave the process.
            rest = pickle.dumps((bindings, each.listeners, each.project_id))
            self._held[network_id] = each.callers, stored_network.pack(rest)


def _unpack(
    held: AppliedNetwork | tuple[bytes | None, bytes],
) -> AppliedNetwork:
    if isinstance(held, AppliedNetwork):
        return held
    callers, rest = held
    values, listeners, project_id = pickle.loads(stored_network.unpack(rest))
    bindings = {x.id: x for x in itertools.starmap(Binding, values)}
    return AppliedNetwork(callers, bindings, listeners, project_id)
