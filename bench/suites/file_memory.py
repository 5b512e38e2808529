"""The memory of a streamed file as it grows, and of a TFRecord file's index."""

import importlib
import re
from functools import partial

from batcher import read_csv, read_tfrecord
from bench import files, peers
from bench.files import BATCH_SIZE, BUFFER_SIZE, FEATURES
from bench.harness import report, require
from bench.suites.memory import PROCESS, in_new_processes, peak_megabytes, reset_peak

ROWS = 200_000
SAME = 1.2  # what allocators add to a ratio of peaks that is 1 by design


def stream_peak(read, path, rows):
    before = reset_peak()
    batches = read(path, stream=True).shuffle(BUFFER_SIZE).batch(BATCH_SIZE)
    require(sum(len(batch["row"]) for batch in batches) == rows, "rows are lost or doubled")
    return peak_megabytes() - before


def own_bytes():
    """Resident memory, less the pages of files, which the system takes back at will."""
    return int(re.search(r"RssAnon:\s+(\d+) kB", (PROCESS / "status").read_text())[1]) * 1024


def index_bytes(path, rows):
    before = own_bytes()
    dataset = read_tfrecord(path, FEATURES)
    require(len(dataset) == rows, "rows are lost or doubled")
    return (own_bytes() - before) / rows


def stream(name, write, read):
    print(f"Peak memory of a stream of {name}, imports included, buffer {BUFFER_SIZE:,}")
    peaks = []
    for rows in ROWS, 10 * ROWS:
        with files.temporary(write, rows) as (path, _):
            peaks.append(in_new_processes(stream_peak, read, path, rows))
        report(f"{rows:,} rows", peaks[-1], "MB")
    ratios = [large / small for small, large in zip(*peaks, strict=True)]
    report("larger / smaller", ratios, "x", at_most=SAME)


def run():
    if not (PROCESS / "clear_refs").exists():
        print("Not measured: peak memory is read from Linux's /proc.")
        return

    stream("Examples", files.write_examples, partial(read_tfrecord, features=FEATURES))
    with peers.needed_by("read_csv"):
        importlib.import_module("pyarrow")
        stream("CSV", files.write_csv, read_csv)

    print(f"Index of a TFRecord file of {10 * ROWS:,} records")
    with files.temporary(files.write_examples, 10 * ROWS) as (path, _):
        report("memory", in_new_processes(index_bytes, path, 10 * ROWS), "B/record", at_most=16)
