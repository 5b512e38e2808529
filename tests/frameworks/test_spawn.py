"""Spawned processes share an epoch of a mapped file."""

import re

from helpers import TESTS, run_python


def test_all_rows_come_once_and_the_array_is_not_sent():
    printed = run_python(TESTS.parent / "examples" / "spawn_memmap.py")
    array_bytes, pickle_bytes, read, once, rows = map(int, re.findall(r"\d+", printed))
    assert read == once == rows > 0
    assert pickle_bytes < array_bytes / 1000
