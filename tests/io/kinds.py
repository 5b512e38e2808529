"""Each kind of file as a sequence of numbers, so that one test can serve every reader."""

import io
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from reading import write
from wire import example, framed, ints

import batcher


@dataclass(frozen=True)
class Kind:
    """`encode(numbers)` is a file's content, and `number(row)` undoes it for one row."""

    encode: Callable
    read: Callable
    number: Callable = int

    def save(self, *parts):
        """A file for each list of numbers."""
        return [write(f"part-{n:04}", self.encode(part)) for n, part in enumerate(parts)]

    def numbers(self, rows):
        return [self.number(row) for row in rows]


def _parquet(numbers):
    content = io.BytesIO()
    pq.write_table(pa.table({"n": np.array(numbers, "int64")}), content)
    return content.getvalue()


def tar_of(members):
    """An archive of files, each of which is a name and its content."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
        end = archive.offset + 2 * tarfile.BLOCKSIZE
    return file.getvalue()[:end]  # Without its padding, so that its size grows with each file.


def _lines(numbers):
    return "".join(f"{n}\n" for n in numbers).encode()


KINDS = {
    "csv": Kind(lambda ns: b"n\n" + _lines(ns), partial(batcher.read_csv, columns="n")),
    "jsonl": Kind(
        lambda ns: _lines(f'{{"n": {n}}}' for n in ns), partial(batcher.read_jsonl, columns="n")
    ),
    "lines": Kind(_lines, batcher.read_lines),
    "records": Kind(lambda ns: framed(b"%d" % n for n in ns), batcher.read_tfrecord),
    "examples": Kind(
        lambda ns: framed(example(n=ints(n)) for n in ns),
        partial(batcher.read_tfrecord, features={"n": batcher.FixedLenFeature([], "int64")}),
        itemgetter("n"),
    ),
    "fixed": Kind(
        lambda ns: np.array(ns, "<i4").tobytes(), partial(batcher.read_fixed_length, dtype="<i4")
    ),
    "tar": Kind(
        lambda ns: tar_of((f"{at}.txt", b"%d" % n) for at, n in enumerate(ns)),
        batcher.read_tar,
        lambda sample: int(sample["txt"]),
    ),
    "parquet": Kind(_parquet, partial(batcher.read_parquet, columns="n")),
}
COMPRESSIBLE = [name for name in KINDS if name != "parquet"]
IN_PLACE = ["records", "examples", "fixed", "tar"]
