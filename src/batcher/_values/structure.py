"""Tuples, namedtuples and dicts around columns: taking them apart and naming their leaves."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from batcher._core import Tree
from batcher._values.arguments import integer

Path = tuple[Hashable, ...]

NESTED = (tuple, dict, Mapping)
DEEPEST = 32
LEAF = Tree()


def flatten(data: Any) -> tuple[Tree, list[Any]]:
    """The nesting of `data`, and its leaves from left to right."""
    leaves: list[Any] = []
    return _walk(data, leaves, 0), leaves


def is_nested(value: object) -> bool:
    # scipy's DOK matrices are dicts.
    return isinstance(value, NESTED) and not (isinstance(value, dict) and hasattr(value, "tocsr"))


def _walk(node: Any, leaves: list[Any], depth: int) -> Tree:
    if not is_nested(node):
        leaves.append(node)
        return LEAF
    check_depth(depth)
    if isinstance(node, tuple):
        children = tuple([_walk(child, leaves, depth + 1) for child in node])
        return Tree(children, None, type(node) if hasattr(node, "_fields") else None)
    keys = tuple(node)
    children = tuple([_walk(node[key], leaves, depth + 1) for key in keys])
    return Tree(children, keys, OrderedDict if isinstance(node, OrderedDict) else None)


def check_depth(depth: int) -> None:
    if depth >= DEEPEST:
        raise ValueError(f"the data contains itself, or is nested more than {DEEPEST} levels deep")


def graft(tree: Tree, branches: Iterable[Tree]) -> Tree:
    """`tree` with each leaf replaced by the next of `branches`."""
    remaining = iter(branches)
    if tree.children is None:
        return next(remaining)
    return Tree(tuple([graft(child, remaining) for child in tree.children]), tree.keys, tree.maker)


def paths(tree: Tree, fields: bool = False) -> Iterator[Path]:
    """The keys and positions, or with `fields` namedtuples' names, that lead to each leaf."""
    if tree.children is None:
        yield ()
        return
    keys = tree.keys or (fields and getattr(tree.maker, "_fields", None))
    for key, child in zip(keys or range(len(tree.children)), tree.children, strict=True):
        for rest in paths(child, fields):
            yield (key, *rest)


def find_column(tree: Tree, column: Any, action: str) -> int:
    """The index of the leaf that a key, a position or a tuple of them leads to."""
    found, path = list(paths(tree)), column if isinstance(column, tuple) else (column,)
    for at, ways in enumerate(zip(found, paths(tree, fields=True), strict=True)):
        if path in ways:
            return at
    choices = ", ".join(repr(each[0] if len(each) == 1 else each) for each in found)
    raise ValueError(f"{action} needs column to be one of {choices}, got {column!r}")


def find_data_column(tree: Tree, column: Any, masks: int, action: str) -> tuple[int, str]:
    """The index and name of `column`, in data that is wrapped `masks` times as (data, mask).

    None stands for the only column. A mask cannot be chosen.
    """
    for _ in range(masks):
        tree = (tree.children or ())[0]
    at = 0 if column is None and tree.leaf_count == 1 else find_column(tree, column, action)
    return at, names(tree)[at]


def match(tree: Tree, value: Any, name: str) -> list[Any]:
    """The part of `value` for each leaf. A value that is not nested serves every leaf below it."""
    if tree.children is None:
        return [value]
    if not isinstance(value, (*NESTED, list)):
        return [value] * tree.leaf_count
    if tree.keys is not None and isinstance(value, Mapping) and set(value) <= set(tree.keys):
        parts = [value.get(key) for key in tree.keys]
    elif tree.keys is None and not isinstance(value, Mapping) and len(value) == len(tree.children):
        parts = list(value)
    else:
        raise ValueError(f"{name} must be nested like the rows, {render(tree)}, got {value!r}")
    pairs = zip(tree.children, parts, strict=True)
    return [leaf for child, part in pairs for leaf in match(child, part, name)]


def parse_shape(given: Any, name: str) -> tuple[int | None, ...]:
    """A shape as TensorFlow takes it: -1 or None is an open length, and a number is one axis."""
    lengths = given if isinstance(given, Iterable) else [given]
    parsed = [-1 if n is None else integer(f"each length in {name}", n, -1) for n in lengths]
    return tuple(None if n == -1 else n for n in parsed)


def names(tree: Tree) -> list[str]:
    """What errors call each leaf, such as `data['x'][0]`."""
    return list(map(name_of_column, paths(tree)))


def name_of_column(path: Path) -> str:
    return "data" + "".join([f"[{key!r}]" for key in path])


class _Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def render(tree: Tree, leaves: Iterable[object] | None = None) -> str:
    """The nesting as Python would print it, with the text of `leaves` in it."""
    texts = ["..."] * tree.leaf_count if leaves is None else leaves
    return repr(tree.build(map(_Verbatim, texts)))
