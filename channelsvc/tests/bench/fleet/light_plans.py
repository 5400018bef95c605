"""Plans as simulated agents hold them, with the callers left as text.

A real agent validates and compresses its plan on its own host's CPU. Here that
would be taken from the control plane. The callers are still compared with the
layout, after the clock has stopped.
"""

import dataclasses
from typing import Any, Self

from channelsvc.agent.sync import plan_store
from channelsvc.model.wire.plan import HostPlan, NetworkPlan

_KEY, _END = '"callers":', "}]"


class _NetworkPlan(NetworkPlan):
    #: JSON, with single quotes.
    callers: Any = "[]"


class _HostPlan(HostPlan):
    networks: list[_NetworkPlan] = []  # type: ignore[assignment]


@dataclasses.dataclass(frozen=True, slots=True)
class _HeldNetwork:
    """Has what the store and the fetcher use of a ``StoredNetwork``."""

    revision: int
    plan: _NetworkPlan
    packed_callers: str

    @classmethod
    def of(cls, plan: _NetworkPlan) -> Self:
        return cls(plan.revision, plan, plan.callers)

    @property
    def callers(self) -> bytes:
        return self.packed_callers.replace("'", '"').encode()


def install() -> None:
    """Have this process's stores take the plans that :func:`load` returns."""
    vars(plan_store)["StoredNetwork"] = _HeldNetwork


def load(text: str) -> HostPlan:
    first, *rest = text.split(_KEY)
    parts = [first]
    for each in rest:
        callers, end, after = each.partition(_END)
        parts += _KEY, '"', callers.replace('"', "'"), end, '"', after
    return _HostPlan.model_validate_json("".join(parts))
