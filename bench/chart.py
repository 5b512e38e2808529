"""The README's chart. It has its own white ground, so it reads alike on light and dark pages."""

from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

PATH = Path(__file__).parent.parent / "docs" / "throughput.svg"
OURS, PEER, CEILING = "#0b63ce", "#57606a", "#b35900"


def draw_panel(axes, rates, names):
    for place, name in enumerate(names):
        color = OURS if name == "batcher" else CEILING if name.startswith("memcpy") else PEER
        middle, low, high = median(rates[name]), min(rates[name]), max(rates[name])
        axes.plot([low, high], [place, place], color=color)
        axes.plot(middle, place, "o", color=color, markersize=8 if color == OURS else 5)
        axes.annotate(
            f"{float(f'{middle:.2g}'):g}",
            (high, place),
            xytext=(7, 0),
            textcoords="offset points",
            va="center",
            color=color,
            weight="bold" if color == OURS else "normal",
        )
    axes.set(xscale="log", ylim=(-0.7, len(names) - 0.3))
    axes.set_yticks(range(len(names)), names)
    axes.margins(x=0.2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(which="minor", labelbottom=False)
    axes.tick_params(left=False)
    axes.grid(axis="y", color="#eaeef2")
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw(rates):
    """`rates[workload][contender]` is million rows a second, by round."""
    figure = Figure(figsize=(9, 7.5), layout="constrained", facecolor="white")
    first = next(iter(rates.values()))
    names = sorted(first, key=lambda name: median(first[name]))
    for axes, workload in zip(figure.subplots(3, 2, sharey=True).flat, rates, strict=True):
        draw_panel(axes, rates[workload], names)
        axes.set_title(str(workload), loc="left", size=10, weight="bold")
    figure.suptitle("One shuffled epoch, in million rows a second (further right is faster)")
    figure.supxlabel(
        "Log scales. Dots are medians, lines the range. memcpy, the ceiling, does not shuffle.",
        size=9,
        color=PEER,
    )
    return figure
