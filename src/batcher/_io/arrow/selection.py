"""The `columns` argument: which columns of a table are read, and how they are nested."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from batcher._io.arrow import pa
from batcher._io.arrow.types import stored_type
from batcher._values.arguments import describe
from batcher._values.structure import flatten
from batcher.errors import DataError

Key = str | int
Pick = int | list[int]  # This is the position of a column, or those of the columns in a vector.

UNNAMED_INDEX = "__index_level_"  # Arrow's name for an unnamed index of pandas starts with this.


class Selection:
    """The columns that `columns` chooses from `source`, which is what errors call the table.

    `keys` has the name of each column, or its position if it has none. The `hidden` columns follow
    them, and are read only if they are named. So are the fields of structs, which come last: they
    are found through `type_of(position)`, and `origins` has the column and path of each key.

    Each of `leaves` is a position in `keys`, or a list of them that are stacked into one vector.
    `tree` nests the leaves, and `positions` lists each key that they need, in order.
    """

    def __init__(
        self,
        columns: Any,
        keys: Sequence[Key],
        source: str,
        hidden: Sequence[str] = (),
        type_of: Callable[[int], Any] | None = None,
    ) -> None:
        self.keys: list[Key] = []
        self.origins: list[tuple[int, tuple[str, ...]]] = []
        self.source, self._shown, self._type_of = source, len(keys), type_of
        self._places: dict[Key, list[int]] = {}
        for at, key in enumerate([*keys, *hidden]):
            self._add(key, at, ())
        self._columns = list(self.keys)
        if columns is None and not keys:
            raise DataError(f"{source} has no columns")
        self.tree, leaves = flatten({key: key for key in keys} if columns is None else columns)
        if not leaves or any(isinstance(leaf, list | range) and not leaf for leaf in leaves):
            raise ValueError(f"columns must name at least one column, got {describe(columns)}")
        self.leaves = [
            list(map(self.find, leaf)) if isinstance(leaf, list | range) else self.find(leaf)
            for leaf in leaves
        ]
        self.positions = positions_of(self.leaves)

    def _add(self, key: Key, at: int, path: tuple[str, ...]) -> None:
        self._places.setdefault(key, []).append(len(self.keys))
        self.keys.append(key)
        self.origins.append((at, path))

    def find(self, key: Any) -> int:
        """The position of the column that a name, or a position from either end, refers to."""
        count = self._shown
        if isinstance(key, int | np.integer) and not isinstance(key, bool):
            if not -count <= key < count:
                raise ValueError(f"{self.source} has {count} columns, so none at position {key}")
            return int(key) % count
        if not isinstance(key, str):
            raise TypeError(f"a column is chosen by its name or position, got {describe(key)}")
        if key not in self._places:
            self._add_fields(key)
        places = self._places.get(key, [])
        if len(places) > 1:
            raise DataError(
                f"{self.source}: columns {places} are all named {key!r}; "
                "choose `columns` by position"
            )
        if not places:
            raise ValueError(f"{self.source} has no column {key!r}; {self._nearest(key)}")
        return places[0]

    def _add_fields(self, key: str) -> None:
        """Add the fields of each struct that `key` could lie in."""
        for at, column in enumerate(self._columns):
            if self._type_of and key.startswith(f"{column}."):
                for path in _field_paths(self._type_of(at)):
                    if (name := ".".join([str(column), *path])) not in self._places:
                        self._add(name, at, path)

    def _nearest(self, key: str) -> str:
        from difflib import get_close_matches  # It is slow to import, and only errors need it.

        names = {name.lower(): name for name in self.keys if isinstance(name, str)}
        if not names:
            return "it has no header, so choose by position, or pass header=True"
        nearest = get_close_matches(key.lower(), names, n=3, cutoff=0)
        return f"the nearest are {', '.join(repr(names[name]) for name in nearest)}"


def positions_of(leaves: Sequence[Pick]) -> list[int]:
    return sorted(set(np.hstack(leaves).tolist()))


def _field_paths(arrow_type: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(struct := stored_type(arrow_type), pa.StructType):
        for field in struct:
            yield (field.name,)
            yield from ((field.name, *path) for path in _field_paths(field.type))


def check_same_columns(path: str, keys: Sequence[Any], first: str, expected: Sequence[Any]) -> None:
    if list(keys) != list(expected):
        unshared = set(keys) ^ set(expected)
        odd = [key for key in (*keys, *expected) if key in unshared]
        difference = f"only one has {reprlib.repr(odd)}" if odd else "they come in another order"
        raise DataError(
            f"{path}: its columns differ from those of {first}: {difference}; read the files "
            "apart, with the same `columns`, and concatenate them"
        )
