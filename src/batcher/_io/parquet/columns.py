"""Turning Arrow columns into numpy, and deciding whether two files agree on a column's type."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from batcher._io.arrow import pa, pc
from batcher._values.arrays import object_array
from batcher.ragged import Ragged, offsets_of

LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


def has_nulls(array: Any) -> bool:
    """Whether any value is null. A null list does not count, because it is read as an empty one."""
    return bool(_items(array).null_count)


def convert(array: Any, nullable: bool) -> Any:
    """Make a numpy array, or a `Ragged` of a column of lists.

    If `nullable`, integers and bools become float64, so that they can hold NaN. The message of a
    `ValueError` is meant to follow the column's name.
    """
    values = _convert_items(_items(array), nullable)
    if not _is_list(array):
        return values
    lengths = pc.list_value_length(_stored(array)).fill_null(0)
    return Ragged(values, offsets_of(lengths.to_numpy()))


def _convert_items(items: Any, nullable: bool) -> Any:
    kind = items.type
    if pa.types.is_null(kind):
        return np.full(len(items), np.nan)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        if items.null_count and not nullable:
            raise ValueError(
                "has nulls that the start of the stream gave no sign of; pass stream=False"
            )
        try:
            items = items.cast(pa.float64()) if nullable else items
        except pa.ArrowInvalid:
            raise ValueError("has nulls, and integers too large for float64 to keep") from None
    if pa.types.is_nested(kind):
        return object_array(items.to_pylist())
    values = items.to_numpy(zero_copy_only=False)
    if items.null_count and (blank := _blank(kind)) is not None:
        values[items.is_null().to_numpy(zero_copy_only=False)] = blank
    return values


def _stored(array: Any) -> Any:
    """An extension type, such as JSON or a tensor, is read as the type that holds it."""
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _is_list(array: Any) -> bool:
    return isinstance(_stored(array).type, LISTS)


def _items(array: Any) -> Any:
    """The values of a column, or the values in its lists."""
    items = _stored(_stored(array).flatten() if _is_list(array) else array)
    return items.dictionary_decode() if pa.types.is_dictionary(items.type) else items


def _blank(arrow_type: Any) -> str | bytes | None:
    """What replaces a null in a column of text or bytes. Any other type gives None."""
    if pa.types.is_nested(arrow_type):
        return None
    name = str(arrow_type)
    if "string" in name:
        return ""
    return b"" if "binary" in name else None


class ColumnType(NamedTuple):
    """A column's type as a file declares it."""

    arrow_type: Any
    parameters: str  # These belong to an extension type that is not registered with pyarrow.

    @staticmethod
    def of(field: Any) -> ColumnType:
        parameters = (field.metadata or {}).get(b"ARROW:extension:metadata", b"")
        return ColumnType(field.type, parameters.decode(errors="replace"))

    def __str__(self) -> str:
        return f"{self.arrow_type}{self.parameters}"

    def accepts(self, other: ColumnType) -> bool:
        """Whether values of type `other` can go in this column. Nulls alone can go in any."""
        return other in (self, ColumnType(pa.null(), "")) or self._meaning() == other._meaning()

    def _meaning(self) -> tuple[Any, ...]:
        """What two types must share for their values to mean the same.

        `string` and `large_string` mean the same. pandas' periods of days and of months do not,
        although both are stored as int64.
        """
        array = pa.nulls(0, self.arrow_type)
        items = _items(array)
        dtype = _convert_items(items, nullable=False).dtype
        # Text, bytes, nested values and decimals all have the dtype object.
        blank = _blank(items.type)
        kind_of_object = blank, pa.types.is_nested(items.type), pa.types.is_decimal(items.type)
        # Text is the same whatever extension wraps it, but a number's meaning may depend on that.
        extension = None
        if blank is None:
            types = self.arrow_type, getattr(self.arrow_type, "value_type", None)
            extensions = [each for each in types if isinstance(each, pa.BaseExtensionType)]
            extension = extensions, self.parameters
        return _is_list(array), dtype, kind_of_object, extension
