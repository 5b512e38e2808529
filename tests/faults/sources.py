"""The same numbered rows from every kind of source, large enough for threads to start."""

from functools import partial

import numpy as np

import batcher
from batcher import Dataset, Ragged

COUNT = 600
WIDTH = 1024
BATCH_SIZE = 8
FEATURES = {"n": batcher.RawFeature([WIDTH], "int64")}


def dense(count=COUNT):
    """Row i is filled with i."""
    return np.arange(count).repeat(WIDTH).reshape(count, WIDTH)


def ragged():
    lengths = WIDTH + np.arange(COUNT) % 7
    return Ragged(np.arange(COUNT).repeat(lengths), np.cumsum([0, *lengths]))


def chunked_table():
    import pyarrow as pa

    chunks = pa.chunked_array(pa.array(list(part)) for part in np.split(dense(), 6))
    return Dataset.from_table(pa.table({"n": chunks}), ["n"])


def write_files(folder, count=COUNT):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = dense(count)
    rows.tofile(folder / "rows.bin")
    batcher.write_tfrecord(folder / "rows.tfrecord", {"n": [row.tobytes() for row in rows]})
    (folder / "rows.csv").write_text("".join(f"{n}\n" for n in range(count)))
    (folder / "rows.jsonl").write_text("".join(f'{{"n": {n}}}\n' for n in range(count)))
    pq.write_table(pa.table({"n": np.arange(count)}), folder / "rows.parquet", row_group_size=100)


READERS = {
    "fixed length": partial(batcher.read_fixed_length, "rows.bin", 8 * WIDTH, dtype="int64"),
    "tfrecord": partial(batcher.read_tfrecord, "rows.tfrecord", FEATURES),
    "csv": partial(batcher.read_csv, "rows.csv", 0),
    "jsonl": partial(batcher.read_jsonl, "rows.jsonl", "n"),
    "lines": partial(batcher.read_lines, "rows.csv"),
    "parquet": partial(batcher.read_parquet, "rows.parquet", "n"),
}
INDEXED = {
    "dense": lambda: Dataset.from_tensor_slices(dense()),
    "ragged": lambda: Dataset.from_tensor_slices(ragged()),
    "table": chunked_table,
    "memmap": lambda: Dataset.from_tensor_slices(
        np.memmap("rows.bin", "int64", "r", shape=(COUNT, WIDTH))
    ),
    "threaded map": lambda: Dataset.range(COUNT).map(np.absolute, num_parallel_calls=2),
    "lazy": lambda: Dataset.from_tensor_slices(batcher.Lazy(dense())),
    **READERS,
}
STREAMED = {
    "generator": lambda: Dataset.from_generator(partial(range, COUNT)),
    "prefetch": lambda: Dataset.from_tensor_slices(dense()).batch(50).prefetch(2).unbatch(),
    **{f"{name} stream": partial(READERS[name], stream=True, num_threads=2) for name in READERS},
}
SOURCES = INDEXED | STREAMED

# One source for each way in which work runs beside the loop.
THREADED = ["dense", "ragged", "lazy", "threaded map", "prefetch", "tfrecord", "tfrecord stream"]


def batches_of(name):
    """Shuffled batches, in the same order on every call."""
    rows = SOURCES[name]().shuffle(None if name in INDEXED else 20, seed=0)
    return rows.batch(BATCH_SIZE, num_threads=2)


def numbers(batches):
    """The number of each row, once the row is seen to be whole."""
    found = []
    for batch in batches:
        column = batch["n"] if isinstance(batch, dict) else batch
        if isinstance(column, Ragged):
            firsts = column.values[column.offsets[:-1]]
            assert (column.lengths == WIDTH + firsts % 7).all()
            assert (column.values == firsts.repeat(column.lengths)).all()
        else:
            rows = (column.toarray() if hasattr(column, "toarray") else column).astype("int64")
            rows = rows.reshape(len(rows), -1)
            firsts = rows[:, 0]
            assert (rows == firsts[:, None]).all()
        found += firsts.tolist()
    return found
