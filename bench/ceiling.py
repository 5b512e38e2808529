"""The memory system's limit: the same bytes copied in order, with no shuffle and no batches."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from bench.harness import Contender, require, time_loop

# Like a batch, the destination stays in cache.
CHUNK_BYTES = 2**20
CPUS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def copy_in_chunks(source):
    """Copy `source` through one buffer, and count the bytes. numpy releases the GIL to copy."""
    buffer = np.empty(CHUNK_BYTES, np.uint8)
    copied = 0
    for start in range(0, len(source), CHUNK_BYTES):
        chunk = source[start : start + CHUNK_BYTES]
        buffer[: len(chunk)] = chunk
        copied += len(chunk)
    return copied


def copy_on_every_cpu(arrays):
    with ThreadPoolExecutor(CPUS) as pool:
        for array in arrays:
            yield from pool.map(copy_in_chunks, np.array_split(array.ravel().view(np.uint8), CPUS))


def time_second_copy(start):
    """tf.data leaves millions of freed blocks, and glibc has the next new thread merge them."""
    time_loop(start)
    return time_loop(start)


def memcpy(*arrays):
    def check(counts):
        require(sum(counts) == sum(array.nbytes for array in arrays), "bytes were left out")

    start = partial(copy_on_every_cpu, arrays)
    return Contender(f"memcpy on {CPUS} threads", start, check, time_second_copy)
