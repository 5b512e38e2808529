from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from typing_extensions import Self, disjoint_base

def cpu_features() -> list[str]: ...
def empty_batch(rows: int, shape: tuple[int | None, ...], dtype: DTypeLike) -> NDArray[Any]: ...
def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]: ...

# Orders

@disjoint_base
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

@final
class Span(Order):
    def __new__(cls, rows: range) -> Self: ...

@disjoint_base
class Listed(Order):
    def __init__(self, rows: ArrayLike) -> None: ...

@final
class Groups(Order):
    def __new__(cls, groups: Order, size: int, stride: int, offset: int, step: int = 1) -> Self: ...

@final
class ConcatenatedOrder(Order):
    def __new__(cls, orders: Iterable[Order], bases: list[int]) -> Self: ...

@final
class Ranges(Order):
    def __new__(cls, firsts: list[int], counts: list[int], step: int) -> Self: ...

@final
class Schedule:
    def __new__(cls, weights: Iterable[int]) -> Self: ...
    def counts(self, total: int) -> list[int]: ...
    def reach(self, limits: list[int | None]) -> int | None: ...

@final
class Interleaving(Order):
    def __new__(cls, schedule: Schedule, start: int, stop: int) -> Self: ...

def list_orders(orders: list[Order]) -> Order: ...
def permutation(n: int, key: int) -> Order: ...

@final
class Cuts:
    def __new__(cls, length: int, size: int) -> Self: ...
    @staticmethod
    def of_sizes(sizes: ArrayLike) -> Cuts: ...
    @property
    def length(self) -> int: ...
    @property
    def largest(self) -> int: ...
    @property
    def count(self) -> int: ...
    @property
    def is_even(self) -> bool: ...
    def part(self, number: int) -> range: ...
    def sizes(self) -> NDArray[np.int64]: ...
    def locate(self, rows: Order) -> tuple[list[int], Order]: ...

def block_shuffle(blocks: Cuts, lanes: int, key: int) -> Order: ...

@final
class AliasTable:
    def __new__(cls, weights: NDArray[np.float64]) -> Self: ...

@final
class Draws(Order):
    def __new__(cls, count: int, n: int, key: int, table: AliasTable | None = None) -> Self: ...

@final
class ShuffleBuffer:
    def __new__(cls, key: int) -> Self: ...
    def exchange(self, held: NDArray[np.int64], rows: NDArray[np.int64]) -> None: ...
    def drain(self, held: NDArray[np.int64], count: int) -> None: ...

def cut_by_length(
    lengths: NDArray[np.int64],
    widths: NDArray[np.int64],
    most_rows: int,
    most_values: int,
    multiple: int,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
def best_fit(
    lengths: NDArray[np.int64], capacity: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...

# Collators

@disjoint_base
class Collator:
    @property
    def length(self) -> int: ...
    @property
    def typical_bytes(self) -> int: ...

@final
class RangeCollator(Collator):
    def __new__(cls, values: range, extra_bytes: int = ...) -> Self: ...

@final
class MaskCollator(Collator):
    def __new__(cls, length: int) -> Self: ...

@disjoint_base
class DenseCollator(Collator):
    def __new__(cls, array: NDArray[Any]) -> Self: ...

@final
class CastCollator(Collator):
    @staticmethod
    def supports(array: NDArray[Any], dtype: DTypeLike) -> bool: ...
    def __new__(
        cls, array: NDArray[Any], dtype: DTypeLike, scale: ArrayLike, offset: ArrayLike
    ) -> Self: ...

@final
class StagedCastCollator(Collator):
    @staticmethod
    def supports(source_dtype: np.dtype[Any], dtype: DTypeLike) -> bool: ...
    def __new__(
        cls, source: Collator, dtype: DTypeLike, scale: ArrayLike, offset: ArrayLike
    ) -> Self: ...

class Action(IntEnum):
    CROP = 0
    FLIP_HORIZONTALLY = 1
    FLIP_VERTICALLY = 2
    CROP_RANDOM_BOX = 3
    RESIZE_NEAREST = 4
    RESIZE_BILINEAR = 5

@final
class ImageTransform:
    def __new__(
        cls,
        moves: Sequence[Any],
        shape: tuple[int, ...],
        dtype: DTypeLike,
        channels_first: bool,
        scaling: tuple[ArrayLike, ArrayLike] | None = ...,
    ) -> Self: ...
    def __call__(self, source: NDArray[Any], out: NDArray[Any], ticket: int) -> None: ...

@final
class ImageCollator(Collator):
    def __new__(
        cls,
        source: Collator,
        transform: ImageTransform,
        rows: Order,
        tickets: Order,
        shape: tuple[int | None, ...],
        dtype: DTypeLike,
    ) -> Self: ...

@final
class IntegerCollator(Collator):
    @staticmethod
    def supports(source_dtype: np.dtype[Any], dtype: np.dtype[Any]) -> bool: ...
    def __new__(cls, source: Collator, dtype: np.dtype[Any]) -> Self: ...

@final
class Offsets:
    def __new__(cls, arrays: Iterable[NDArray[Any]], value_counts: Iterable[int]) -> Self: ...
    @property
    def arrays(self) -> tuple[NDArray[Any], ...]: ...
    @property
    def value_counts(self) -> tuple[int, ...]: ...
    @property
    def length(self) -> int: ...
    def spans(self, rows: Order) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...

@final
class BoundsCollator(Collator):
    def __new__(cls, offsets: Offsets) -> Self: ...

@disjoint_base
class ValuesCollator(Collator):
    def __new__(cls, values: Collator, offsets: Offsets) -> Self: ...

@final
class PaddedCollator(Collator):
    def __new__(
        cls,
        values: Collator,
        offsets: Offsets,
        width: int,
        multiple: int,
        kept: int,
        on_left: bool,
        is_sorted: bool,
        blank: bytes,
        refuse: Callable[[int, int], Exception],
    ) -> Self: ...

@final
class Pieces:
    def __new__(
        cls, starts: NDArray[np.int64], ends: NDArray[np.int64], width: int, count: int
    ) -> Self: ...
    @property
    def width(self) -> int: ...
    @property
    def count(self) -> int: ...

@final
class SegmentCollator(Collator):
    def __new__(cls, pieces: Pieces) -> Self: ...

@final
class PositionCollator(Collator):
    def __new__(cls, pieces: Pieces) -> Self: ...

@final
class PackedCollator(Collator):
    def __new__(
        cls, pieces: Pieces, values: Collator, firsts: NDArray[np.int64], blank: bytes
    ) -> Self: ...

@final
class WindowCollator(Collator):
    def __new__(cls, source: Collator, size: int) -> Self: ...

@final
class ConcatenatedCollator(Collator):
    def __new__(cls, sources: Iterable[Collator]) -> Self: ...

@final
class ConcatenatedCastCollator(Collator):
    def __new__(cls, source: ConcatenatedCollator, first: Collator) -> Self: ...

@final
class PickedCollator(Collator):
    def __new__(cls, source: Collator, order: Order) -> Self: ...

@final
class TextCollator(Collator):
    def __new__(
        cls, buffers: Iterable[NDArray[np.uint8]], offsets: Offsets, is_binary: bool
    ) -> Self: ...
    def objects(self, batch: NDArray[np.int64]) -> NDArray[Any]: ...

def labels_of(labels: tuple[Any, ...], codes: NDArray[Any]) -> NDArray[Any]: ...

# Files

LARGEST_RECORD: int

@final
class AddressSpace:
    def __new__(cls, size: int) -> Self: ...
    @property
    def size(self) -> int: ...
    def place(self, descriptor: int, at: int, size: int) -> None: ...
    def array(self) -> NDArray[np.uint8]: ...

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

@disjoint_base
class RecordCollator(Collator):
    def __new__(cls, data: bytes | NDArray[np.uint8], starts: NDArray[np.int64]) -> Self: ...

@final
class ExampleCollator(RecordCollator):
    def __new__(
        cls,
        data: bytes | NDArray[np.uint8],
        starts: NDArray[np.int64],
        features: list[tuple[bytes, int, int, int, Any]],
    ) -> Self: ...

@final
class FeatureColumn:
    def __new__(
        cls, name: bytes, values: NDArray[Any] | list[bytes], offsets: ArrayLike
    ) -> Self: ...

@final
class Encoder:
    def encode(self, columns: list[FeatureColumn], rows: int) -> bytes: ...

def has_hexadecimal(text: NDArray[np.uint8]) -> bool: ...
def frame_rows(
    data: bytes,
    delimiter: bytes,
    quote: bytes,
    drop_spaces: bool,
    final: bool,
    line: int,
    most: int = ...,
) -> tuple[NDArray[np.uint8], NDArray[np.int64], int, int, int, int]: ...

# Loops

class Closed(BaseException): ...

@final
class Tree:
    def __new__(
        cls,
        children: tuple[Tree, ...] | None = None,
        keys: tuple[Hashable, ...] | None = None,
        maker: Callable[..., Any] | None = None,
    ) -> Self: ...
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

@final
class Bounds:
    def __init__(self, starts: ArrayLike) -> None: ...

@final
class Gather:
    threads: int
    def __new__(
        cls,
        tree: Tree,
        collators: tuple[Collator, ...],
        rows: Order,
        size: int | Bounds,
        pad: bool = False,
        threads: int = 0,
    ) -> Self: ...
    @property
    def shares_memory(self) -> bool: ...
    def __iter__(self) -> Gather: ...
    def __next__(self) -> Any: ...

@disjoint_base
class LoopBase:
    elements: int
    turn: int
    ended: bool
    failed: bool
    closed: bool
    wait_seconds: float
    @property
    def progress(self) -> tuple[Any, int]: ...
    def check_open(self) -> None: ...
    @property
    def total_seconds(self) -> float: ...

@disjoint_base
class IteratorBase:
    def __new__(cls, loop: LoopBase, pieces: Iterator[tuple[Any, Iterator[Any]]]) -> Self: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __next__(self) -> Any: ...
    def close(self) -> None: ...

def release_frames(error: BaseException) -> None: ...
def keep_threads_on(cpus: Iterable[int]) -> None: ...
def exit_when_closed(descriptor: int) -> None: ...
