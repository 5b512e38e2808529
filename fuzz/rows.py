"""The rows of delimited text: the cells are those that Python's csv module finds."""

import csv
import io
from itertools import product

from harness import SCRATCH, batcher, now_and_then, rows_or_none, run

from batcher import _core


def target(data):
    delimiters, flags = (b",", b" ", b"\t", b"::", b", "), (False, True)
    for dialect in product(delimiters, (b'"', b""), flags, flags):
        text, _, used, *_ = _core.frame_rows(data, *dialect, 1)
        assert len(text) <= used + 1 <= len(data) + 1
    if not now_and_then(data):
        return

    SCRATCH.write_bytes(data)
    rows_or_none(batcher.read_csv)
    text_only = {"header": False, "record_defaults": ""}
    rows_or_none(batcher.read_csv, delimiter=" ", **text_only)
    rows = rows_or_none(batcher.read_csv, delimiter=",", compression=None, **text_only)
    if rows is not None and not set(data) & set(b" \t\0"):
        expected = csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), strict=True)
        assert [list(row.values()) for row in rows] == [
            cells for cells in expected if any(cells) or cells == [""]
        ]


run(
    target,
    [b'a,b\r\n1,"x,""y"""\n\n,\n2.5,"line\nbreak"', b"when  n\n2020-01-02\t 3\n", b"1,5;NA\r"],
)
