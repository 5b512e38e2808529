"""How one loop runs a pipeline on images that have to be taken one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from numpy.typing import NDArray

from batcher._columns.column import Spec
from batcher._columns.torch import Tensors
from batcher._core import Tree
from batcher._images.pipeline import Pipeline
from batcher._runtime.loop import Loop
from batcher._runtime.threads import parallel_map
from batcher._tables.failures import Failure
from batcher._tables.table import Block
from batcher._values.foreign import is_instance
from batcher._values.structure import flatten
from batcher.errors import DataError

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class ImageWork:
    """`find` gives the index of the images among a row's columns.

    `result` is their spec in the end, if it is known before any is read.
    """

    pipeline: Pipeline
    find: Callable[[Tree], int]
    result: Spec | None
    skips_errors: bool
    threads: int
    loop: Loop

    def __call__(self, block: Block, tickets: Block) -> Iterator[Any]:
        """The elements of `block`, each with its image replaced."""
        inputs = enumerate(zip(block.iter_owned(), tickets, strict=True))
        return self.map(partial(self._on_element, block), inputs)

    def map(self, function: Callable[[T], R], items: Iterable[T], ahead: int = 0) -> Iterator[R]:
        threads = self.threads if self.pipeline.is_slow else 0
        return parallel_map(function, items, threads, self.loop, ahead)

    def _on_element(self, block: Block, item: tuple[int, tuple[Any, int]]) -> Any:
        position, (element, ticket) = item
        if isinstance(element, Failure):
            return element
        tree, leaves = flatten(element)
        at = self.find(tree)
        made = self.attempt(leaves[at], ticket, partial(block.describe, position))
        if isinstance(made, Failure):
            return self.tolerated(made)
        leaves[at] = tensor_if_given_one(leaves[at], made)
        return tree.build(leaves)

    def attempt(
        self, value: Any, ticket: int, place: Callable[[], str], out: NDArray[Any] | None = None
    ) -> NDArray[Any] | Failure:
        """What one image becomes, or its failure. `place` says which row it is."""
        try:
            return self.pipeline(value, ticket, out)
        except (OSError, TypeError, ValueError) as error:
            problem = f"map_images cannot use the image in {place()}: {error}"
            remedy = "" if self.skips_errors else "; on_error='skip' leaves such rows out"
            kind = TypeError if isinstance(error, TypeError) else DataError
            return Failure(kind(problem + remedy), problem)

    def tolerated(self, failure: Failure) -> Failure:
        if not self.skips_errors:
            raise failure.error
        return failure


def tensor_if_given_one(given: Any, made: NDArray[Any]) -> Any:
    return Tensors(None).dense(made) if is_instance(given, "torch", "Tensor") else made
