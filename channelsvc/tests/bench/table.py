"""Figures as text."""

from collections.abc import Iterable, Iterator
import textwrap

from channelsvc.tests.bench.figures import Figure

_ROW = "{:<44}{:>11}{:>23}{:>9}"
HEADING = _ROW.format("", "median", "spread", "ratio")


def number(value: float) -> str:
    """Keep three significant digits, without an exponent."""
    rounded = float(f"{value:.3g}")
    if abs(rounded) >= 100:
        return f"{rounded:,.0f}"
    return f"{rounded:.6f}".rstrip("0").rstrip(".")


def lines(figures: Iterable[Figure], judged: bool) -> Iterator[str]:
    """Yield a row for each contender. A ratio is ours over that row's."""
    for figure in figures:
        title = f"{figure.name} ({figure.unit})"
        if figure.target and judged:
            verdict = "met" if figure.met() else "MISSED"
            title += f": target {figure.target}, {verdict}"
        yield title
        for name, row in figure.dump()["contenders"].items():
            spread = f"{number(row['min'])} - {number(row['max'])}"
            yield _ROW.format(
                f"    {name}",
                number(row["median"]),
                spread if len(row["samples"]) > 1 else "",
                "" if row["ratio"] is None else number(row["ratio"]),
            ).rstrip()
        if figure.note:
            yield textwrap.indent(textwrap.fill(figure.note, 75), "    ")
