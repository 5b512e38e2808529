"""Share one epoch of a `.npy` file among spawned processes, without sending them the array.

    python examples/spawn_memmap.py

A dataset over a memory-mapped file is pickled as the file's path, and each process maps it anew.
"""

import multiprocessing
import pickle
import tempfile
from pathlib import Path

import numpy as np

from batcher import Batcher

ROWS = 100_003
WORLD_SIZE = 3


def read_epoch(loader):
    """Stands in for a process's work. Returns the first value of each row that it was given."""
    return np.concatenate([rows[mask, 0] for rows, mask in loader])


def share_out(path):
    array = np.load(path, mmap_mode="r")
    loaders = [
        Batcher(array, 256, shuffle=True, seed=0, pad_last=True, rank=rank, world_size=WORLD_SIZE)
        for rank in range(WORLD_SIZE)
    ]
    print(f"array: {array.nbytes} bytes")
    print(f"pickled dataset: {len(pickle.dumps(loaders[0]))} bytes")
    with multiprocessing.get_context("spawn").Pool(WORLD_SIZE) as pool:
        return pool.map(read_epoch, loaders)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.npy"
        np.save(path, np.arange(ROWS).repeat(16).reshape(ROWS, 16))  # row i is filled with i
        seen = np.concatenate(share_out(path))
    once = np.count_nonzero(np.bincount(seen) == 1)
    print(f"rows read: {len(seen)}, of which exactly once: {once}, of {ROWS} in the file")


if __name__ == "__main__":
    main()
