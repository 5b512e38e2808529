from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]: ...

# Orders

class Order:
    @property
    def length(self) -> int: ...
    @property
    def limit(self) -> int: ...
    @property
    def depth(self) -> int: ...
    def __len__(self) -> int: ...
    def __getitem__(self, position: int, /) -> int: ...
    def pick(self, positions: Order) -> Order: ...
    def slice(self, start: int | None, stop: int | None, step: int | None = 1) -> Order: ...
    def is_range(self, n: int) -> bool: ...
    def to_array(self) -> NDArray[np.int64]: ...

class Span(Order):
    def __init__(self, rows: range) -> None: ...

class Listed(Order):
    def __init__(self, rows: ArrayLike) -> None: ...

class Groups(Order):
    def __init__(self, groups: Order, size: int, stride: int, offset: int) -> None: ...

def chain_orders(orders: list[Order]) -> Order: ...
def permutation(n: int, key: int) -> Order: ...

class AliasTable:
    def __init__(self, weights: NDArray[np.float64]) -> None: ...

class Draws(Order):
    def __init__(self, count: int, n: int, key: int, table: AliasTable | None = None) -> None: ...

class ShuffleBuffer:
    def __init__(self, key: int) -> None: ...
    def exchange(self, held: NDArray[np.int64], rows: NDArray[np.int64]) -> None: ...
    def drain(self, held: NDArray[np.int64], count: int) -> None: ...

# Collators

class Collator:
    @property
    def length(self) -> int: ...
    @property
    def typical_bytes(self) -> int: ...

class RangeCollator(Collator):
    def __init__(self, values: range) -> None: ...

class MaskCollator(Collator):
    def __init__(self, length: int) -> None: ...

class DenseCollator(Collator):
    def __init__(self, array: NDArray[Any]) -> None: ...

class CastCollator(Collator):
    @staticmethod
    def supports(array: NDArray[Any], dtype: DTypeLike) -> bool: ...
    def __init__(
        self, array: NDArray[Any], dtype: DTypeLike, scale: ArrayLike, offset: ArrayLike
    ) -> None: ...

class Offsets:
    def __init__(
        self, arrays: Iterable[NDArray[np.int64]], value_counts: Iterable[int]
    ) -> None: ...
    @property
    def arrays(self) -> tuple[NDArray[np.int64], ...]: ...
    @property
    def value_counts(self) -> tuple[int, ...]: ...
    @property
    def length(self) -> int: ...

class BoundsCollator(Collator):
    def __init__(self, offsets: Offsets) -> None: ...

class ValuesCollator(Collator):
    def __init__(self, values: Collator, offsets: Offsets) -> None: ...

class PaddedCollator(Collator):
    def __init__(
        self,
        values: Collator,
        offsets: Offsets,
        width: int,
        blank: bytes,
        refuse: Callable[[int, int], Exception],
    ) -> None: ...

class PickedCollator(Collator):
    def __init__(self, source: Collator, order: Order) -> None: ...

# Files

LARGEST_RECORD: int

class AddressSpace:
    def __init__(self, size: int) -> None: ...
    def place(self, descriptor: int, at: int, size: int) -> None: ...
    def array(self) -> NDArray[np.uint8]: ...

class Segments(Order):
    def __init__(self, firsts: list[int], counts: list[int], step: int) -> None: ...

class Fault(IntEnum):
    SOUND = 0
    CUT_SHORT = 1
    BAD_LENGTH = 2
    TOO_LARGE = 3
    BAD_CHECKSUM = 4
    NOT_AN_EXAMPLE = 5
    MISSING_FEATURE = 6
    WRONG_KIND = 7
    WRONG_COUNT = 8
    WRONG_SIZE = 9
    NO_MEMORY = 10

class Kind(IntEnum):
    NO_KIND = 0
    BYTES_LIST = 1
    FLOAT_LIST = 2
    INT64_LIST = 3

class RowFault(IntEnum):
    WHOLE_ROWS = 0
    UNFINISHED_ROW = 1
    OPEN_QUOTE = 2
    TEXT_AFTER_QUOTE = 3

def scan_records(
    data: bytes | NDArray[np.uint8], start: int
) -> tuple[NDArray[np.int64], int, int, int]: ...
def find_record(data: bytes | NDArray[np.uint8], start: int) -> int: ...
def survey_example(record: bytes) -> dict[bytes, tuple[int, int]] | None: ...

class RecordCollator(Collator):
    def __init__(self, data: bytes | NDArray[np.uint8], starts: NDArray[np.int64]) -> None: ...

class ExampleCollator(RecordCollator):
    def __init__(
        self,
        data: bytes | NDArray[np.uint8],
        starts: NDArray[np.int64],
        features: list[tuple[bytes, int, int, int, Any]],
    ) -> None: ...

class FeatureColumn:
    def __init__(
        self, name: bytes, values: NDArray[Any] | list[bytes], offsets: ArrayLike
    ) -> None: ...

class Encoder:
    def encode(self, columns: list[FeatureColumn], rows: int) -> bytes: ...

def frame_rows(
    data: bytes, delimiter: int, drop_spaces: bool, final: bool, line: int, most: int = ...
) -> tuple[NDArray[np.uint8], NDArray[np.int64], int, int, int]: ...

# Loops

class Tree:
    def __init__(
        self,
        children: tuple[Tree, ...] | None = None,
        keys: tuple[Hashable, ...] | None = None,
        maker: Callable[..., Any] | None = None,
    ) -> None: ...
    @property
    def children(self) -> tuple[Tree, ...] | None: ...
    @property
    def keys(self) -> tuple[Hashable, ...] | None: ...
    @property
    def maker(self) -> Callable[..., Any] | None: ...
    @property
    def leaf_count(self) -> int: ...
    def build(self, leaves: Iterable[Any]) -> Any: ...
    def transpose(
        self, elements: list[Any], nested: tuple[type, ...]
    ) -> tuple[list[list[Any]], int]: ...

def copy_nested(copy_other: Callable[[Any, int], Any], depth: int, value: Any) -> Any: ...
def stack_arrays(arrays: list[Any]) -> NDArray[Any] | None: ...
def map_plain_arrays(
    on_array: Callable[[Any], Any], on_other: Callable[[Any], Any], depth: int, value: Any
) -> Any: ...
def call(
    function: Callable[..., Any],
    on_error: Callable[..., None],
    located: tuple[Any, ...],
    *more: Any,
) -> Any: ...

class Gather:
    def __init__(
        self,
        tree: Tree,
        collators: tuple[Collator, ...],
        rows: Order,
        size: int,
        pad: bool = False,
        threads: int = 0,
    ) -> None: ...
    @property
    def shares_memory(self) -> bool: ...
    def __iter__(self) -> Gather: ...
    def __next__(self) -> Any: ...

class LoopBase:
    marks: Any
    taken: int
    elements: int
    turn: int
    ended: bool
    failed: bool
    closed: bool
    wait_seconds: float
    def check_open(self) -> None: ...
    @property
    def total_seconds(self) -> float: ...

class IteratorBase:
    def __init__(self, loop: LoopBase, pieces: Iterator[tuple[Any, Iterator[Any]]]) -> None: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __next__(self) -> Any: ...
    def close(self) -> None: ...
