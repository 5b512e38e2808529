"""The real jobs of the README's chart, which their suites record as they run."""

from statistics import median
from typing import NamedTuple


class Headline(NamedTuple):
    kind: str
    job: str
    unit: str
    ours: float
    peer: str
    of_peer: float
    speedups: list[float]  # over that peer, by round


recorded = []


def record(kind, job, unit, amount, seconds, ours, peers):
    """Note how fast `ours` and the best of `peers` did `amount`, from `seconds` by round."""
    best = min(peers, key=lambda name: median(seconds[name]))
    our_rate, its_rate = (amount / median(seconds[name]) for name in (ours, best))
    ratios = [its / our for our, its in zip(seconds[ours], seconds[best], strict=True)]
    recorded.append(Headline(kind, job, unit, our_rate, best, its_rate, ratios))
