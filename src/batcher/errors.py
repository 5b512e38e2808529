"""The exceptions that batcher adds to Python's."""


class OutOfRangeError(Exception):
    """The error that `DatasetIterator.get_next` raises at the end of a loop.

    Examples
    --------
    >>> from batcher import Dataset, OutOfRangeError
    >>> try:
    ...     iter(Dataset.range(0)).get_next()
    ... except OutOfRangeError as error:
    ...     print(error)
    the dataset has no more elements
    """


class DataError(ValueError):
    r"""The `ValueError` for a file whose content is bad.

    The message names the file, the place in it and the cause.

    Examples
    --------
    >>> from pathlib import Path
    >>> from batcher import DataError, read_lines
    >>> _ = Path("bad.txt").write_bytes(b"fine\n\xff\n")
    >>> try:
    ...     read_lines("bad.txt").to_arrays()
    ... except DataError as error:
    ...     print(error)  # doctest: +ELLIPSIS
    /.../bad.txt: byte 5 is not utf-8 text; pass the file's `encoding`, ...
    """
