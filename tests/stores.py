"""An array in chunks that records how it is read, for the tests of `Lazy`."""

import threading

import numpy as np


class Recorded:
    """`values` as slices, perhaps with chunks. Rows in `damaged` cannot be read."""

    def __init__(self, values, chunks=None, damaged=()):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype
        self.chunks = chunks and (chunks, *values.shape[1:])
        self.damaged, self.reads, self.threads = damaged, [], set()

    def __getitem__(self, rows):
        wanted = range(rows.start, rows.stop)
        self.reads.append(wanted)
        self.threads.add(threading.get_ident())
        if any(row in wanted for row in self.damaged):
            raise OSError("bad checksum")
        return self.values[rows]

    @property
    def rows_read(self):
        return sum(map(len, self.reads))


def numbers(count, chunks=None, **options):
    return Recorded(np.arange(count), chunks, **options)


def until_error(dataset, error):
    """The elements before the loop raises `error`, and what it raised."""
    elements = []
    try:
        for element in dataset:
            elements.append(element)
    except error as raised:
        return elements, raised
    raise AssertionError(f"the loop ended with no {error.__name__}")
