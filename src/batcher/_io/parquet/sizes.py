"""How much room the row groups of a Parquet file take when they are decoded."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._io.arrow import pa, pc
from batcher._io.parquet.pages import Pages, survey_pages
from batcher._values.foreign import arrow_leaves

# A block has this many bytes when decoded. In a wide table it has so many for each column, or the
# cost of making its columns would grow with the square of their number.
BLOCK_BYTES = 4 << 20
COLUMN_BYTES = 16 << 10
VALUE_BYTES = 8  # a number, or a reference to an object
# Blocks are sized for usual rows. One that gets only the longest may be this many times larger.
WORST_EXCESS = 8
STRETCH_VALUES = 1 << 14
PROBED_PREFIXES = 16
UNPROBED_BYTES = 1 << 20  # a column that cannot grow beyond this is not looked into


class Leaf(NamedTuple):
    """A column as it is stored: a field of a struct and the items of a list are one each."""

    position: int
    name: str  # of the column that it is in
    path: str
    stored_as: str
    value_bytes: int
    is_in_list: bool

    @property
    def is_text(self) -> bool:
        return self.stored_as == "BYTE_ARRAY"

    @property
    def is_uneven(self) -> bool:
        """Whether some rows may take more room than others."""
        return self.is_text or self.is_in_list

    @property
    def is_whole_number(self) -> bool:
        return self.stored_as in ("BOOLEAN", "INT32", "INT64")


class RowGroup(NamedTuple):
    number: int
    rows: int
    size: int  # bytes when decoded, roughly


def column_chunks(decoder: Any, number: int, leaves: list[Leaf]) -> list[tuple[Leaf, Any]]:
    """Each of `leaves`, with what the footer says of it in row group `number`."""
    positions = [leaf.position for leaf in leaves]
    # Asked for a damaged entry of the footer, pyarrow aborts the process. Reading no rows of the
    # row group finds the same damage, and raises an error.
    if positions:
        next(decoder.reader.iter_batches(0, [number], positions, False), None)
    return list(zip(leaves, map(decoder.metadata.row_group(number).column, positions), strict=True))


class Sizer:
    """Measures `leaves` in the file that is open as `descriptor`, and as pyarrow's `decoder`."""

    def __init__(
        self, decoder: Any, new_decoder: Callable[..., Any], descriptor: int, leaves: list[Leaf]
    ) -> None:
        self.decoder, self.new_decoder, self.descriptor = decoder, new_decoder, descriptor
        self.footer, self.leaves = decoder.metadata, leaves
        self.budget = max(BLOCK_BYTES, COLUMN_BYTES * len(leaves))
        self.uneven = [leaf for leaf in leaves if leaf.is_uneven]
        self.even_row_bytes = sum(leaf.value_bytes for leaf in leaves if not leaf.is_uneven)

    @cached_property
    def _dictionary_decoder(self) -> Any:
        """Gives the whole of a dictionary with any row."""
        texts = [each.path for each in self.leaves if each.is_text]
        return self.new_decoder(metadata=self.footer, read_dictionary=texts)

    def measure(self, number: int) -> RowGroup:
        rows = self.footer.row_group(number).num_rows
        size = max(1, rows * self.even_row_bytes)
        for leaf, chunk in column_chunks(self.decoder, number, self.uneven):
            size += max(0, chunk.total_uncompressed_size, chunk.num_values * leaf.value_bytes)
            if leaf.is_text and (pages := survey_pages(self.descriptor, chunk)):
                size += self._repeated_bytes(number, leaf, chunk, pages)
        return RowGroup(number, rows, size)

    def _repeated_bytes(self, number: int, leaf: Leaf, chunk: Any, pages: Pages) -> int:
        """The room to allow for the texts that are stored as references to others.

        Each is allowed the mean length in the stretch of the column where texts are longest.
        """
        repeats = pages.references - pages.distinct
        if repeats * pages.largest <= UNPROBED_BYTES:
            return max(0, repeats) * pages.largest // WORST_EXCESS
        if "DELTA_BYTE_ARRAY" in chunk.encodings:  # which cannot be decoded as references
            decoder, stretches, values = self.decoder, 1, PROBED_PREFIXES
        else:
            decoder, stretches = self._dictionary_decoder, pages.references // STRETCH_VALUES + 1
            values = pages.references // stretches
        step = max(1, values * self.footer.row_group(number).num_rows // max(1, pages.values))
        room = 0
        for batch in islice(decoder.iter_batches(step, [number], [leaf.path], False), stretches):
            lengths = _text_lengths(batch.column(0))
            room = max(room, int(lengths.sum()) // values)
            if lengths.sum() > BLOCK_BYTES * WORST_EXCESS:
                room = max(room, int(lengths.max()) // WORST_EXCESS)
        return repeats * room


def _text_lengths(column: Any) -> NDArray[np.int64]:
    """The bytes in each text of a column, without decoding its dictionary."""
    found = [np.zeros(0, np.int64)]
    for leaf in arrow_leaves(column, open_dictionaries=False):
        texts = getattr(leaf, "dictionary", leaf)
        if not (pa.types.is_primitive(texts.type) or pa.types.is_decimal(texts.type)):
            lengths = np.asarray(pc.binary_length(texts.cast(pa.large_binary())).fill_null(0))
            found.append(
                lengths if texts is leaf else lengths[np.asarray(leaf.indices.drop_null())]
            )
    return np.concatenate(found)
