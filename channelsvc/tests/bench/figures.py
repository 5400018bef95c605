"""What a benchmark is asked for, and what it finds."""

from collections.abc import Callable, Mapping
import dataclasses
import math
import pathlib
import statistics
from typing import Any, Self, TypeVar

T = TypeVar("T")

#: The contender that targets are about.
OURS = "channels"


@dataclasses.dataclass(frozen=True)
class Effort:
    """How much to measure."""

    rounds: int
    #: Tiny sizes, which show that a benchmark works and nothing more.
    quick: bool
    #: Empty, open to every user, and removed afterwards.
    directory: pathlib.Path
    #: The size of the fleet, for the benchmark that simulates one.
    hosts: int = 1000

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full


@dataclasses.dataclass(frozen=True)
class Target:
    """A bound on our median, or on its ratio to a peer's."""

    at_least: float | None = None
    at_most: float | None = None
    peer: str | None = None

    def __str__(self) -> str:
        sign, bound = (
            (">=", self.at_least)
            if self.at_most is None
            else ("<=", self.at_most)
        )
        return f"{sign} {bound:g}" + (f" x {self.peer}" if self.peer else "")

    def holds(self, value: float) -> bool:
        if self.at_most is None:
            assert self.at_least is not None
            return value >= self.at_least
        return value <= self.at_most


@dataclasses.dataclass(frozen=True)
class Figure:
    """One quantity, sampled for each contender."""

    name: str
    unit: str
    samples: Mapping[str, list[float]]
    target: Target | None = None
    #: What a reader must know to compare the contenders.
    note: str = ""

    def median(self, contender: str) -> float:
        return statistics.median(self.samples[contender])

    def ratio(self, peer: str) -> float:
        """Return our median over a peer's."""
        theirs = self.median(peer)
        return self.median(OURS) / theirs if theirs else math.inf

    def met(self) -> bool | None:
        if self.target is None:
            return None
        peer = self.target.peer
        return self.target.holds(
            self.ratio(peer) if peer else self.median(OURS)
        )

    def dump(self) -> dict[str, Any]:
        contenders = {}
        for name, samples in self.samples.items():
            compared = name != OURS and OURS in self.samples
            contenders[name] = {
                "median": self.median(name),
                "min": min(samples),
                "max": max(samples),
                "ratio": self.ratio(name)
                if compared and self.median(name)
                else None,
                "samples": samples,
            }
        return {
            "name": self.name,
            "unit": self.unit,
            "contenders": contenders,
            "target": dataclasses.asdict(self.target) if self.target else None,
            "met": self.met(),
            "note": self.note,
        }

    @classmethod
    def load(cls, dumped: Mapping[str, Any]) -> Self:
        return cls(
            dumped["name"],
            dumped["unit"],
            {k: v["samples"] for k, v in dumped["contenders"].items()},
            Target(**dumped["target"]) if dumped["target"] else None,
            dumped["note"],
        )


def interleave(
    contenders: Mapping[str, Callable[[], T]], rounds: int
) -> dict[str, list[T]]:
    """Run each once a round, so that a drifting machine slows all alike.

    A different contender goes first in each round.
    """
    names = list(contenders)
    results: dict[str, list[T]] = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(contenders[name]())
    return results
