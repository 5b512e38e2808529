"""`python -m batcher inspect FILE...`"""

from __future__ import annotations

import argparse
import os
import re
import reprlib
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from batcher._io.compression import infer_compression, read_chunks
from batcher._io.files import File
from batcher._io.tfrecord.reader import starts_with_record
from batcher._loops.base_dataset import stage_of
from batcher._runtime.loop import Loop
from batcher.dataset import Dataset
from batcher.errors import DataError
from batcher.reading import read_csv, read_jsonl, read_parquet, read_tfrecord, survey_features

SHOWN_ROWS = 3
HEAD_BYTES = 64
FORMATS = "TFRecord, Parquet, JSON Lines or CSV"
JSON_START = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*{\s*["}]')


def _open(path: str) -> tuple[str, Dataset]:
    """The name of the format of a file or a folder, and its rows."""
    if os.path.isdir(path):
        return "Parquet folder", read_parquet(path)
    file = File.at(path)
    head, compression = file.head(HEAD_BYTES), None
    if head.startswith(b"PAR1"):
        return "Parquet", read_parquet(file.path)
    if not starts_with_record(head):
        if compression := infer_compression(file):
            head = next(read_chunks(file, compression), b"")
        elif head.startswith(b"x"):
            with suppress(DataError):
                compression, head = "zlib", next(read_chunks(file, "zlib"), b"")
    suffix = f", {compression}" if compression else ""
    if starts_with_record(head):
        features = None
        with suppress(DataError):  # Damage is reported later, when the records are counted.
            features = survey_features([file.path], compression or "infer") or None
        rows = read_tfrecord(file.path, features, stream=True, compression=compression)
        return f"TFRecord of {'Examples' if features else 'bytes'}{suffix}", rows
    if not head or b"\0" in head[:HEAD_BYTES]:
        raise DataError(f"{file.path} is of an unknown format: not {FORMATS} in UTF-8")
    if JSON_START.match(head):
        return f"JSON Lines{suffix}", read_jsonl(file.path, compression=compression)
    return f"CSV{suffix}", read_csv(file.path, compression=compression)


def _brief(value: Any) -> str:
    if isinstance(value, np.datetime64 | np.floating):
        return str(value)
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)


def describe_file(path: str) -> list[str]:
    kind, dataset = _open(path)
    stage = stage_of(dataset)
    count = sum(map(len, stage.open(Loop())))
    row = stage.facts.spec
    assert row is not None
    names = row.tree.keys or ["record"]
    lines = [f"{path}: {kind}, {count} rows", "  columns:"]
    lines += [f"    {name}: {spec}" for name, spec in zip(names, row.specs, strict=True)]
    lines.append("  first rows:")
    for element in dataset.take(SHOWN_ROWS):
        values = element.values() if isinstance(element, dict) else [element]
        lines.append(
            "    " + ", ".join(f"{n}={_brief(v)}" for n, v in zip(names, values, strict=True))
        )
    return lines


def _show(line: str, stream: Any) -> None:
    """Print `line` with escapes, so that a file's content cannot steer the terminal."""
    escaped = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
    print(escaped.encode(stream.encoding, "backslashreplace").decode(stream.encoding), file=stream)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m batcher")
    inspect = parser.add_subparsers(dest="command", required=True).add_parser(
        "inspect", help="print the format, row count, columns and first rows of files"
    )
    inspect.add_argument(
        "files", nargs="+", metavar="FILE", help=f"{FORMATS}, or a folder of Parquet"
    )
    status = 0
    for path in parser.parse_args().files:
        try:
            lines = describe_file(path)
        except (ValueError, OSError, ImportError) as error:
            _show(f"error: {error}", sys.stderr)
            status = 1
        else:
            for line in lines:
                _show(line, sys.stdout)
    return status


if __name__ == "__main__":
    sys.exit(main())
