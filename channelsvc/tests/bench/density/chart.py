"""The picture of memory against networks."""

from collections.abc import Iterable
import pathlib
import re
import textwrap

import matplotlib
from matplotlib import figure as canvas
from matplotlib import ticker

from channelsvc.tests.bench import density
from channelsvc.tests.bench.density import proxies
from channelsvc.tests.bench.figures import Figure

_SIZE = re.compile(density.MEMORY.replace("{:,}", "([0-9,]+)"))


def draw(figures: Iterable[Figure], path: pathlib.Path) -> None:
    """Write an SVG file of the figures that ``density`` found."""
    by_size = {
        int(found[1].replace(",", "")): each
        for each in figures
        if (found := _SIZE.fullmatch(each.name))
    }
    picture = canvas.Figure(figsize=(7, 4), layout="constrained")
    axes = picture.subplots()
    for name, marker in zip(by_size[min(by_size)].samples, "os^", strict=True):
        megabytes = [each.median(name) for each in by_size.values()]
        axes.loglog(list(by_size), megabytes, marker=marker, label=name)
    axes.set(xlabel="Networks", ylabel="Memory (MB)")
    axes.set_xticks(list(by_size))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_formatter(ticker.NullFormatter())
    axes.grid(alpha=0.3)
    axes.legend()
    picture.supxlabel(textwrap.fill(proxies.LIMITS, 90), fontsize="small")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}):
        picture.savefig(
            path, format="svg", metadata={"Date": None, "Creator": None}
        )
