"""The checks that keep the pointers of the kernels for sequences and images in bounds.

Python refuses all of this earlier and in other words, so the core is called directly.
"""

import numpy as np
import pytest

from batcher import _core
from batcher._images.steps import Move

VALUES = _core.DenseCollator(np.arange(5, dtype="int32"))


def ints(*values):
    return np.array(values, np.int64)


def pieces(starts=(0, 2), ends=(2, 4), width=4, count=1):
    return _core.Pieces(ints(*starts), ints(*ends), width, count)


def packed(firsts, blank=bytes(4)):
    return _core.PackedCollator(pieces(), VALUES, ints(*firsts), blank)


def cut(lengths, widths, most_rows=4, most_values=8, multiple=1):
    return _core.cut_by_length(ints(*lengths), ints(*widths), most_rows, most_values, multiple)


def transform(*moves, shape=(5, 1, 1), dtype="u1", scaling=None):
    return _core.ImageTransform(moves, shape, dtype, False, scaling)


def images(rows=(0,), tickets=(0,), shape=(4,)):
    orders = _core.Listed(rows), _core.Listed(tickets)
    return _core.ImageCollator(VALUES, transform(shape=(2, 2, 1)), *orders, shape, "u1")


CROP, BOX, RESIZE = _core.Action.CROP, _core.Action.CROP_RANDOM_BOX, _core.Action.RESIZE_BILINEAR
REFUSED = [
    (lambda: transform(shape=(5, 0, 1)), "plain pixels"),
    (lambda: transform(dtype=object), "plain pixels"),
    (lambda: transform(Move(CROP, 0, 1)), "plain pixels"),
    (lambda: transform(Move(BOX)), "known in the end"),
    (lambda: transform(Move(CROP, 1, 1, corner_counts=(0, 1))), "a corner"),
    (lambda: transform(Move(CROP, 1, 1, first_corner=(2**62, 0))), "a corner"),
    (lambda: transform(Move(CROP, 1, 2**29)), "at most"),
    (lambda: transform(Move(RESIZE, 2, 2), dtype="i2"), "only uint8"),
    (lambda: transform(dtype="i1", scaling=(1, 0)), "only uint8"),
    (lambda: transform()(np.zeros(4, "u1"), np.zeros(5, "u1"), 0), "sizes"),
    (lambda: transform()(np.zeros(5, "u1"), np.zeros(5, "u1")[::-1], 0), "contiguous"),
    (lambda: images(rows=(5,)), "an image in the source"),
    (lambda: images(tickets=()), "a ticket"),
    (lambda: images(shape=(3,)), "sizes"),
    (lambda: _core.StagedCastCollator(VALUES, "i8", 1, 0), "cannot cast"),
    (lambda: pieces(width=0), "too wide or too many"),
    (lambda: pieces(count=2**60), "too wide or too many"),
    (lambda: pieces(ends=(2, 4, 6)), "and an end"),
    (lambda: pieces(starts=(-1, 2)), "not negative"),
    (lambda: pieces(starts=(0, 1)), "overlap"),
    (lambda: pieces(ends=(2, 2)), "empty"),
    (lambda: packed([0]), "each piece's first"),
    (lambda: packed([0, 3], bytes(2)), "padding of their size"),
    (lambda: packed([0, 4]), "piece 1 lies outside"),
    (lambda: packed([-1, 3]), "piece 0 lies outside"),
    (lambda: cut([1, 2], [1]), "needs a width"),
    (lambda: cut([1], [1], multiple=5), "room for"),
    (lambda: cut([5], [5], multiple=2), "too wide"),
    (lambda: cut([-1], [1]), "negative"),
    (lambda: _core.best_fit(ints(3, 5), 4), "longer than"),
    (lambda: _core.Bounds([1, 2]), "rise from 0"),
    (lambda: _core.Bounds([0, 2, 2]), "rise from 0"),
    (lambda: _core.Ranges([0, -1], [1, 1], 1), "negative"),
    (lambda: _core.WindowCollator(VALUES, 6), "more than its source"),
]


@pytest.mark.parametrize(("call", "words"), REFUSED)
def test_what_would_leave_the_bounds_is_refused(call, words):
    with pytest.raises((ValueError, IndexError), match=words):
        call()
