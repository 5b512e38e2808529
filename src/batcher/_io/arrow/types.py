"""What a column holds, and the type that two parts of it have in common."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from batcher._io.arrow import pa
from batcher.errors import DataError

LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType

# What the values of an Arrow type are, by how its name starts. All other types are nested values.
CONTENTS = {
    "nulls": ("null",),
    "bools": ("bool",),
    "numbers": ("int8", "int16", "int32", "int64", "uint", "halffloat", "float", "double"),
    "dates": ("date", "timestamp"),
    "durations": ("duration",),
    "text": ("string", "large_string"),
    "bytes": ("binary", "large_binary", "fixed_size_binary"),
    "decimals": ("decimal",),
    "times of day": ("time32", "time64"),
}
# The classes of Arrow array whose buffer is a numpy array as it stands.
PLAIN_DTYPES = {
    type(pa.nulls(0, pa.from_numpy_dtype(dtype))): dtype
    for dtype in map(np.dtype, ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
}
NESTED = "nested values"
_CONTENT_OF_DTYPE = {"b": "bools", "M": "dates", "m": "durations", "O": "text"}


class ColumnType(NamedTuple):
    content: str  # This is a key of CONTENTS or NESTED. In a column of lists, the items are meant.
    dtype: np.dtype[Any]
    is_list: bool = False
    extension: str = ""  # Periods of days and of months are both int64, and differ only in this.
    list_size: int | None = None  # The length of every list, if the type declares one.

    @staticmethod
    def of(values: Any, parameters: str = "") -> ColumnType:
        """The type of an Arrow or numpy array.

        `parameters` are those of an extension type that is not registered with pyarrow.
        """
        if isinstance(values, np.ndarray):
            return ColumnType(_CONTENT_OF_DTYPE.get(values.dtype.kind, "numbers"), values.dtype)
        if type(values) in PLAIN_DTYPES:
            return ColumnType("numbers", PLAIN_DTYPES[type(values)], False, parameters)
        declared = [values.type]
        is_list = isinstance(stored_type(values.type), LISTS)
        if is_list:
            declared.append(stored_type(values.type).value_type)
        items = stored_type(declared[-1])
        name = str(items)
        content = next((each for each in CONTENTS if name.startswith(CONTENTS[each])), NESTED)
        dtype = np.dtype(np.float64 if content == "nulls" else object)
        if content in ("bools", "numbers", "dates", "durations"):
            dtype = pa.nulls(0, items).to_numpy(zero_copy_only=False).dtype
        # Text is the same whatever extension wraps it, but a number's meaning may depend on that.
        extensions = [_named(each) for each in declared if isinstance(each, pa.BaseExtensionType)]
        extension = "" if content in ("text", "bytes") else "".join([*extensions, parameters])
        list_size = getattr(stored_type(values.type), "list_size", None)
        return ColumnType(content, dtype, is_list, extension, list_size)

    def __str__(self) -> str:
        values = str(self.dtype) if self.content in ("numbers", "dates") else self.content
        return f"{'lists of ' * self.is_list}{values} {self.extension}".rstrip()

    def common(self, other: ColumnType) -> ColumnType | None:
        """The type that holds the values of both, if there is one. Nulls alone fit any type."""
        for untyped, typed in (self, other), (other, self):
            if untyped.content == "nulls" and untyped.is_list <= typed.is_list:
                return typed
        if self._replace(dtype=other.dtype, list_size=other.list_size) != other:
            return None
        dtype = np.result_type(self.dtype, other.dtype)
        # numpy would make floats of uint64 and a signed integer.
        if dtype.kind == "f" and {self.dtype.kind, other.dtype.kind} == {"i", "u"}:
            dtype = np.dtype(np.int64)
        list_size = self.list_size if self.list_size == other.list_size else None
        return self._replace(dtype=dtype, list_size=list_size)

    def accepts(self, other: ColumnType) -> bool:
        """Whether values of `other` may go in this column, each if its dtype keeps it."""
        common = self.common(other)
        return (
            common is not None
            and common._replace(dtype=self.dtype, list_size=self.list_size) == self
        )

    @property
    def holds_nulls(self) -> bool:
        """Whether the dtype has a value for a null, as integers and bools have not."""
        return self.dtype.kind not in "biu"

    def with_nulls(self) -> ColumnType:
        return self if self.holds_nulls else self._replace(dtype=np.dtype(np.float64))


def stored_type(arrow_type: Any) -> Any:
    """The type of the values under any extension, dictionary or run-end encoding."""
    if isinstance(arrow_type, pa.BaseExtensionType):
        return stored_type(arrow_type.storage_type)
    if isinstance(arrow_type, pa.DictionaryType | pa.RunEndEncodedType):
        return stored_type(arrow_type.value_type)
    return arrow_type


def merged_type(arrow_types: Iterable[Any]) -> Any:
    """The Arrow type that has the fields of all, less any type that conflicts with earlier ones."""
    merged = pa.null()
    for each in arrow_types:
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
            merged = merged if each == merged else merge_types(merged, each)
    return merged


def merge_types(*arrow_types: Any) -> Any:
    schemas = [pa.schema([("column", each)]) for each in arrow_types]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def check_axes(arrow_type: Any, name: str, source: str) -> None:
    """A tensor is read as a flat list, which must not be in another order than it seems."""
    axes = getattr(arrow_type, "permutation", None) or []
    if axes != sorted(axes):
        raise DataError(
            f"{source}: column {name!r} holds tensors whose axes are stored in the order {axes}; "
            "make them from `array.copy()`, which is in C order"
        )


def _named(extension: Any) -> str:
    """The name of an extension type, with the parameters that Python's own leave out of it."""
    is_python = isinstance(extension, pa.ExtensionType)
    parameters = extension.__arrow_ext_serialize__() if is_python else b""
    return f"{extension}{parameters.decode(errors='replace')}"
