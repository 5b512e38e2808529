"""Estimating how much memory the row groups of a Parquet file take once they are decoded.

The footer's sizes are not enough: a text that is stored once in a dictionary is copied into every
row that refers to it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._io.arrow import pa, pc
from batcher._io.files import RandomAccess
from batcher._io.parquet.pages import Pages, bytes_of, survey_pages
from batcher._values.foreign import arrow_leaves

# A decoded batch has about BATCH_BYTES. A wide table gets COLUMN_BYTES for each column instead, or
# else the cost of making its arrays would grow with the square of the number of columns.
BATCH_BYTES = 4 << 20
COLUMN_BYTES = 16 << 10
VALUE_BYTES = 8  # This is the size of a number, or of a reference to an object.
NARROW_TYPES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
# Batches are sized for typical rows. One that gets only the longest may be this many times larger.
WORST_EXCESS = 8
SECTION_VALUES = 1 << 14  # A dictionary column is measured in sections of about this many values.
PROBED_PREFIXES = 16  # A column of shared prefixes is judged by this many of its first values.
UNPROBED_BYTES = 1 << 20  # A column that cannot grow by more than this is not measured.


class Leaf(NamedTuple):
    """A column as Parquet stores it. Each field of a struct is a leaf, as are a list's items."""

    position: int
    name: str  # This names the top-level column that the leaf belongs to.
    path: str
    stored_as: str  # This is Parquet's physical type.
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

    def listed_bytes(self, chunk: Any) -> int:
        """Its bytes in a row group, by the footer. Orders rest on this, so it cannot change."""
        width = NARROW_TYPES.get(self.stored_as, self.value_bytes)
        return int(max(0, chunk.total_uncompressed_size, chunk.num_values * width))


class RowGroup(NamedTuple):
    number: int
    rows: int
    size: int  # This estimates its bytes once it is decoded.
    fetched: object = None  # This keeps the bytes of a remote file until then.


def column_chunks(decoder: Any, number: int, leaves: list[Leaf]) -> list[tuple[Leaf, Any]]:
    """Pair each leaf with the footer's entry for it in row group `number`."""
    positions = [leaf.position for leaf in leaves]
    # Asked for a damaged entry of the footer, pyarrow aborts the process. Reading no rows of the
    # row group finds the same damage, and raises an error.
    if positions:
        next(decoder.reader.iter_batches(0, [number], positions, False), None)
    group = decoder.metadata.row_group(number)
    return [(leaf, group.column(leaf.position)) for leaf in leaves]


def bytes_in(decoder: Any, number: int, leaves: list[Leaf]) -> Iterator[range]:
    """Where `leaves` lie in row group `number`. The footer is looked at only if this is read."""
    for _, chunk in column_chunks(decoder, number, leaves):
        yield bytes_of(chunk)


class Sizer:
    """Measures the columns `leaves` of one file. `budget` is the bytes that a batch should take.

    `decoder` is pyarrow's `ParquetFile`, and `new_decoder` makes another with different options.
    """

    def __init__(
        self, decoder: Any, new_decoder: Callable[..., Any], raw: RandomAccess, leaves: list[Leaf]
    ) -> None:
        self.decoder = decoder
        self.new_decoder = new_decoder
        self.raw = raw
        self.footer = decoder.metadata
        self.leaves = leaves
        self.budget = max(BATCH_BYTES, COLUMN_BYTES * len(leaves))
        self.uneven = [leaf for leaf in leaves if leaf.is_uneven]
        self.even_row_bytes = sum(leaf.value_bytes for leaf in leaves if not leaf.is_uneven)

    @cached_property
    def _dictionary_decoder(self) -> Any:
        """A decoder that leaves texts as indices into their dictionary, so they take no room."""
        texts = [each.path for each in self.leaves if each.is_text]
        return self.new_decoder(metadata=self.footer, read_dictionary=texts)

    def measure(self, number: int) -> RowGroup:
        fetched = self.raw.fetch(bytes_in(self.decoder, number, self.leaves))
        rows = self.footer.row_group(number).num_rows
        size = max(1, rows * self.even_row_bytes)
        for leaf, chunk in column_chunks(self.decoder, number, self.uneven):
            size += max(0, chunk.total_uncompressed_size, chunk.num_values * leaf.value_bytes)
            if leaf.is_text and (pages := survey_pages(self.raw, chunk)):
                size += self._repeated_bytes(number, leaf, chunk, pages)
        return RowGroup(number, rows, size, fetched)

    def _repeated_bytes(self, number: int, leaf: Leaf, chunk: Any, pages: Pages) -> int:
        """The bytes to allow for the texts that are stored as references to others."""
        repeats = pages.references - pages.distinct
        if repeats * pages.largest <= UNPROBED_BYTES:
            return max(0, repeats) * pages.largest // WORST_EXCESS
        return repeats * self._bytes_per_text(number, leaf, chunk, pages)

    def _bytes_per_text(self, number: int, leaf: Leaf, chunk: Any, pages: Pages) -> int:
        """The mean length of a text, in the section of the column where texts are longest."""
        if "DELTA_BYTE_ARRAY" in chunk.encodings:
            # Shared prefixes can only be decoded in full, so just the first few values are read.
            decoder = self.decoder
            sections = 1
            values = PROBED_PREFIXES
        else:
            decoder = self._dictionary_decoder
            sections = pages.references // SECTION_VALUES + 1
            values = pages.references // sections
        step = max(1, values * self.footer.row_group(number).num_rows // max(1, pages.values))
        room = 0
        for batch in islice(decoder.iter_batches(step, [number], [leaf.path], False), sections):
            lengths = _text_lengths(batch.column(0))
            room = max(room, int(lengths.sum()) // values)
            # Long texts may lie side by side within a section, and so fill a whole batch.
            if lengths.sum() > BATCH_BYTES * WORST_EXCESS:
                room = max(room, int(lengths.max()) // WORST_EXCESS)
        return room


def _text_lengths(column: Any) -> NDArray[np.int64]:
    """The bytes in each text of a column, without decoding its dictionary."""
    found = [np.zeros(0, np.int64)]
    for leaf in arrow_leaves(column, open_dictionaries=False):
        texts = getattr(leaf, "dictionary", leaf)
        if not (pa.types.is_primitive(texts.type) or pa.types.is_decimal(texts.type)):
            lengths = np.asarray(pc.binary_length(texts.cast(pa.large_binary())).fill_null(0))
            if texts is not leaf:
                lengths = lengths[np.asarray(leaf.indices.drop_null())]
            found.append(lengths)
    return np.concatenate(found)
