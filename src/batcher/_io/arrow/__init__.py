"""The one conversion from Arrow to columns, which every source of tables uses.

A source chooses its columns with `selection`, and cuts them into `chunks`. It settles their `types`
and hands all three to a `converter`, which makes each column with `columns` or `vectors`.

This module gives pyarrow, or the command that installs it.
"""

try:
    import pyarrow as pa
    import pyarrow.compute as pc
except ImportError as error:
    raise ImportError(
        "reading tables, and files in zstd, needs pyarrow: pip install pyarrow, "
        "or pip install 'numpy-batcher[tables]'"
    ) from error

__all__ = ["pa", "pc"]
