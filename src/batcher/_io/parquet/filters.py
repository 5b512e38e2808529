"""The `filters` argument, which pyarrow applies to row groups and then to rows."""

from __future__ import annotations

import operator
import pickle
import re
from collections.abc import Iterable, Mapping, Set
from functools import reduce
from typing import Any

from batcher._io.arrow import pa, pc
from batcher._values.arguments import describe
from batcher._values.seeds import digest


class Filters:
    def __init__(self, filters: Any) -> None:
        from pyarrow import parquet

        try:
            self.expression = parquet.filters_to_expression(filters)
        except (TypeError, ValueError, IndexError, KeyError) as error:
            raise ValueError(
                "filters must be a pyarrow expression, or a list such as [('year', '>=', 2020)], "
                f"got {describe(filters)} ({error})"
            ) from None
        self.digest = digest(_spelled(filters).encode())

    def names_among(self, names: Iterable[str]) -> list[str]:
        """The columns that it may need. An expression does not list them, but its text has them."""
        text = str(self.expression)
        by_position = "FieldPath" in text
        return [n for n in names if by_position or re.search(rf"(?<!\w){re.escape(n)}(?!\w)", text)]

    def row_groups(self, footer: Any, schema: Any, keys: Mapping[str, Any]) -> list[int]:
        """The row groups of a file whose statistics and partition `keys` do not rule them out."""
        from pyarrow import dataset

        facts = [
            pc.field(key) == value if value.is_valid else pc.field(key).is_null()
            for key, value in keys.items()
        ]
        known = reduce(operator.and_, facts, pc.scalar(True))
        alone = pa.BufferOutputStream()  # A file of just the footer has all that is needed.
        footer.write_metadata_file(alone)
        fragment = dataset.ParquetFileFormat().make_fragment(alone.getvalue(), None, known)
        for key, value in keys.items():
            schema = schema.append(pa.field(key, value.type))
        return [group.id for group in fragment.subset(self.expression, schema).row_groups]

    def apply(self, table: Any, path: str) -> Any:
        try:
            return table.filter(self.expression)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(
                f"filters does not fit the columns of {path} ({cause}); name only columns and "
                "partition keys that it has, and compare each with a value of its own type"
            ) from None


def _spelled(filters: Any) -> str:
    """Text that is the same for the same filters in any process, as that of a set is not."""
    if isinstance(filters, pc.Expression) and "..." in str(filters):
        return pickle.dumps(filters, protocol=4).hex()  # Its own text leaves values out.
    if isinstance(filters, Set):
        return f"[{', '.join(sorted(map(_spelled, filters)))}]"
    if isinstance(filters, Iterable) and not isinstance(filters, str | bytes):
        return f"[{', '.join(map(_spelled, filters))}]"
    return str(filters)
