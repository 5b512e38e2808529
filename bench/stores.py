"""Stores to read: rows of 256 float32, the first of which is the row's number."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from batcher import Batcher, Lazy, read_parquet
from bench.harness import require

WIDTH, ROW_BYTES, BATCH_SIZE, OPEN_BLOCKS = 256, 1024, 256, 64
WRITTEN_ROWS = 1 << 14


def pieces(rows):
    """Values of one decimal, which compress about as much as measurements do."""
    rng = np.random.default_rng(0)
    for start in range(0, rows, WRITTEN_ROWS):
        count = min(WRITTEN_ROWS, rows - start)
        piece = rng.standard_normal((count, WIDTH), "float32").round(1)
        piece[:, 0] = np.arange(start, start + count)
        yield start, piece


class Hdf5(NamedTuple):
    chunk_rows: int = 128
    name: str = "gzip HDF5"

    def write(self, path, rows):
        import h5py

        with h5py.File(path, "w") as file:
            chunks = self.chunk_rows, WIDTH
            array = file.create_dataset("x", (rows, WIDTH), "f4", chunks=chunks, compression="gzip")
            for start, piece in pieces(rows):
                array[start : start + len(piece)] = piece

    def array(self, path):
        import h5py

        return h5py.File(path)["x"]

    def lazy(self, path):
        return Lazy(self.array(path))

    def whole(self, path):
        return self.array(path)[:]

    def rows(self, path, numbers):
        return map(self.array(path).__getitem__, numbers)


class Zarr(Hdf5):
    def write(self, path, rows):
        import zarr

        chunks = self.chunk_rows, WIDTH
        array = zarr.create_array(path, shape=(rows, WIDTH), dtype="f4", chunks=chunks)
        for start, piece in pieces(rows):
            array[start : start + len(piece)] = piece

    def array(self, path):
        import zarr

        return zarr.open_array(path, mode="r")


class Parquet(NamedTuple):
    chunk_rows: int = 1024
    name: str = "Parquet"

    def tables(self, rows):
        import pyarrow as pa

        for _, piece in pieces(rows):
            yield pa.table({"x": pa.FixedSizeListArray.from_arrays(piece.ravel(), WIDTH)})

    def write(self, path, rows):
        import pyarrow.parquet as pq

        with pq.ParquetWriter(path, next(self.tables(1)).schema) as writer:
            for table in self.tables(rows):
                writer.write_table(table, self.chunk_rows)

    def lazy(self, path, **options):
        return read_parquet(path, ["x"], lazy=True, **options)

    def whole(self, path):
        import pyarrow.parquet as pq

        return pq.read_table(path)["x"]

    def rows(self, path, numbers):
        import pyarrow.parquet as pq

        file = pq.ParquetFile(path)
        for group, row in (divmod(number, self.chunk_rows) for number in numbers):
            yield file.read_row_group(group)["x"][row].values.to_numpy()


@contextmanager
def written(store, rows):
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "data")
        store.write(path, rows)
        yield path


def epoch(data, **options):
    return Batcher(data, BATCH_SIZE, shuffle=True, seed=0, block_size="chunks", **options)


def check_epoch(rows, batches):
    numbers = np.concatenate([batch[:, 0].copy() for batch in batches])
    require(np.array_equal(np.sort(numbers), np.arange(rows)), "rows are lost or doubled")
    require(np.mean(np.abs(np.diff(numbers)) == 1) < 0.01, "the rows are not shuffled")
