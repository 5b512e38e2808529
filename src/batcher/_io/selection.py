"""The `columns` argument: which columns of a table are read, and how they are nested."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from batcher._values.arguments import describe
from batcher._values.exactness import beyond
from batcher._values.structure import flatten
from batcher.errors import DataError
from batcher.ragged import Ragged

Key = str | int

# Columns are stacked this many bytes at a time, so that the rows being filled stay in cache.
STACKED_BYTES = 1 << 20


class Selection:
    """The columns that `columns` chooses from the file at `path`.

    `keys` has the name of each column in the file, or its position if it has none. Each of `leaves`
    is the position of a column, or a list of positions whose columns are stacked into one vector.
    `tree` nests the leaves, and `positions` lists each column that they need, in order.
    """

    def __init__(self, columns: Any, keys: Sequence[Key], path: str) -> None:
        self.keys = keys
        self.path = path
        self._places: dict[Key, list[int]] = {}
        for at, key in enumerate(keys):
            self._places.setdefault(key, []).append(at)
        self.tree, leaves = flatten({key: key for key in keys} if columns is None else columns)
        if not leaves or any(isinstance(leaf, list | range) and not leaf for leaf in leaves):
            raise ValueError(f"columns must name at least one column, got {describe(columns)}")
        self.leaves = [
            list(map(self.find, leaf)) if isinstance(leaf, list | range) else self.find(leaf)
            for leaf in leaves
        ]
        self.positions = sorted(set(np.hstack(self.leaves).tolist()))

    def find(self, key: Any) -> int:
        """The position of the column that a name, or a position from either end, refers to."""
        count = len(self.keys)
        if isinstance(key, int | np.integer) and not isinstance(key, bool):
            if not -count <= key < count:
                raise ValueError(f"{self.path} has {count} columns, so none at position {key}")
            return int(key) % count
        if not isinstance(key, str):
            raise TypeError(f"a column is chosen by its name or position, got {describe(key)}")
        places = self._places.get(key, [])
        if len(places) > 1:
            raise DataError(
                f"{self.path}: columns {places} are all named {key!r}; choose `columns` by position"
            )
        if not places:
            raise ValueError(f"{self.path} has no column {key!r}; {self._nearest(key)}")
        return places[0]

    def _nearest(self, key: str) -> str:
        from difflib import get_close_matches  # It is slow to import, and only errors need it.

        names = {name.lower(): name for name in self.keys if isinstance(name, str)}
        if not names:
            return "it has no header, so choose by position, or pass header=True"
        nearest = get_close_matches(key.lower(), names, n=3, cutoff=0)
        return f"the nearest are {', '.join(repr(names[name]) for name in nearest)}"

    def build(self, arrays: Mapping[int, Any]) -> Any:
        """Nest and stack the arrays, of which there must be one for each of `positions`."""
        return self.tree.build(
            self._stack(leaf, arrays) if isinstance(leaf, list) else arrays[leaf]
            for leaf in self.leaves
        )

    def _stack(self, positions: list[int], arrays: Mapping[int, Any]) -> Any:
        columns = [arrays[at] for at in positions]
        self._check_same_kind(positions, columns)
        dtype = np.result_type(*{column.dtype for column in columns})
        self._check_values_fit(positions, columns, dtype)
        stacked = np.empty((len(columns[0]), len(columns)), dtype)
        step = max(1024, STACKED_BYTES // stacked[:1].nbytes) if len(stacked) else 1
        for start in range(0, len(stacked), step):
            rows = slice(start, start + step)
            stacked[rows] = np.array([column[rows] for column in columns], stacked.dtype).T
        return stacked

    def _check_same_kind(self, positions: list[int], columns: list[Any]) -> None:
        kinds = [_kind(column) for column in columns]
        for at, kind in zip(positions, kinds, strict=True):
            if kind != kinds[0] or kind == "lists":
                raise DataError(
                    f"{self.path}: column {self.keys[at]!r} holds {kind}, so it cannot be in one "
                    f"vector with {self.keys[positions[0]]!r}, which holds {kinds[0]}; list only "
                    "numbers together, and put the others beside them in a tuple or dict"
                )

    def _check_values_fit(self, positions: list[int], columns: list[Any], dtype: Any) -> None:
        for at, column in zip(positions, columns, strict=True):
            if (unfit := beyond(column, dtype)).any():
                raise DataError(
                    f"{self.path}: column {self.keys[at]!r} holds {column[unfit][0]}, which would "
                    f"change in a vector of {dtype}; put it beside the others in a tuple or dict"
                )


def _kind(array: Any) -> str:
    if isinstance(array, Ragged):
        return "lists"
    return {"O": "text", "M": "dates", "m": "durations"}.get(array.dtype.kind, "numbers")


def check_same_columns(path: str, keys: Sequence[Any], first: str, expected: Sequence[Any]) -> None:
    if list(keys) != list(expected):
        unshared = set(keys) ^ set(expected)
        odd = [key for key in (*keys, *expected) if key in unshared]
        difference = f"only one has {reprlib.repr(odd)}" if odd else "they come in another order"
        raise DataError(f"{path}: its columns differ from those of {first}: {difference}")
