"""The README's chart. It has its own white ground, so it reads alike on light and dark pages."""

from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure

PATH = Path(__file__).parent.parent / "docs" / "throughput.svg"
KINDS = "Arrays", "Tokens", "Images", "Files"
OURS, PEER, TEXT = "#0b63ce", "#afb8c1", "#24292f"


def rounded(number):
    return f"{float(f'{number:.2g}'):,.12g}"


def draw_job(axes, headline):
    rates = headline.ours, headline.of_peer
    bars = axes.barh(["batcher", headline.peer], rates, 0.75, color=[OURS, PEER])
    times = f"{rounded(median(headline.speedups))} times as fast"
    labels = [f"{rounded(rates[0])} {headline.unit}\n{times}", rounded(rates[1])]
    axes.bar_label(bars, labels, padding=4, size=9, color=TEXT)
    axes.set(xlim=(0, 1.75 * max(rates)), ylim=(1.5, -0.5), xticks=[])
    axes.set_title(f"{headline.kind}: {headline.job}", loc="left", size=10, weight="bold")
    axes.tick_params(left=False, labelsize=9)
    axes.spines[:].set_visible(False)


def save(headlines):
    """Draw two jobs of each kind side by side."""
    figure = Figure(figsize=(10, 5.6), layout="constrained", facecolor="white")
    in_order = sorted(headlines, key=lambda each: KINDS.index(each.kind))
    for axes, headline in zip(figure.subplots(len(KINDS), 2).flat, in_order, strict=True):
        draw_job(axes, headline)
    figure.suptitle("One shuffled epoch, beside the fastest other way that was tried")
    with matplotlib.rc_context({"svg.hashsalt": "batcher"}):
        figure.savefig(PATH, metadata={"Date": None, "Creator": None})
