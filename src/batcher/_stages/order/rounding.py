"""Unbiased controlled rounding (Cox, 1987): how many rows of each class each part gets."""

from __future__ import annotations

from collections import defaultdict
from itertools import count, pairwise

import numpy as np
from numpy.typing import NDArray

from batcher._values.seeds import derive_key


def round_shares(classes: NDArray[np.int64], parts: list[int], key: int) -> NDArray[np.int64]:
    """Round each share `classes[c] * parts[p] / n` up or down, so that every total stays exact.

    A share is rounded up with a chance equal to its fraction, so rare classes favour no part.
    """
    n, draws = sum(parts), (derive_key(key, i) for i in count())
    rounded, fractions = np.divmod(np.outer(classes, parts), n)
    # Fractional shares are the edges of a forest, between the nodes c and ~p. An edge that closes
    # a cycle lets us move an amount around it, + and - in turn, until one of its shares is whole.
    # No tree remains at the end, since the total at its leaves would not be whole.
    forest: dict[int, dict[int, int]] = defaultdict(dict)
    for c, p in np.argwhere(fractions).tolist():
        path = _path(forest, c, ~p)
        forest[c][~p] = forest[~p][c] = int(fractions[c, p])
        if not path:
            continue
        cycle = list(pairwise([*path, path[0]]))
        room = [n - forest[a][b] if a > b else forest[a][b] for a, b in cycle]
        up, down = min(room), n - max(room)
        amount = up if next(draws) % (up + down) < down else -down
        for a, b in cycle:
            forest[a][b] = forest[b][a] = share = forest[a][b] + (amount if a > b else -amount)
            if share in (0, n):
                rounded[max(a, b), ~min(a, b)] += share // n
                del forest[a][b], forest[b][a]
    return np.asarray(rounded)


def _path(forest: dict[int, dict[int, int]], start: int, goal: int) -> list[int]:
    """The nodes from `start` to `goal`, or none if they are in different trees."""
    paths = [[start]]
    while paths:
        path = paths.pop()
        if path[-1] == goal:
            return path
        paths += [[*path, node] for node in forest[path[-1]] if node not in path[-2:]]
    return []
