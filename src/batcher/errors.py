"""The exceptions that batcher adds to Python's."""


class OutOfRangeError(Exception):
    """`get_next()` was called at the end of a loop."""
