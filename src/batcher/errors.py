"""The exceptions that batcher adds to Python's."""


class OutOfRangeError(Exception):
    """`get_next()` was called at the end of a loop."""


class DataError(ValueError):
    """A file's content is bad. The message names the file, the place and the cause."""
