"""Single long loops, then random chains over every kind of source, failing if anything grows.

SOAK_STEPS says how long a single loop is, SOAK_SECONDS how long the chains run, and SOAK_SEED
repeats an earlier run. It needs Linux's /proc.
"""

import ctypes
import faulthandler
import itertools
import os
import pickle
import platform
import random
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse
from faults.process import (
    MEBIBYTE,
    PATIENCE_SECONDS,
    descriptors,
    eventually,
    memory,
    threads,
)
from faults.sources import COUNT, INDEXED, SOURCES, STREAMED, dense, numbers, write_files
from resuming import loaded, saved

from batcher import Batcher, Dataset, read_lines, read_parquet

ROUNDS = 20
WARM_ROUNDS = 5  # in which caches and the pools of allocators fill
KEPT_FOR_REUSE = 48 * MEBIBYTE
MOST_GROWTH = KEPT_FOR_REUSE + 16 * MEBIBYTE
MORE_INDEXED = {
    "range": lambda: Dataset.range(COUNT),
    "fortran": lambda: Dataset.from_tensor_slices(np.asfortranarray(dense())),
    "objects": lambda: Dataset.from_tensor_slices([str(n) for n in range(COUNT)]),
    "sparse": lambda: Dataset.from_tensor_slices(scipy.sparse.csr_array(dense()[:, :9])),
    "cache": lambda: SOURCES["generator"]().cache(),
}
ALL_SOURCES = INDEXED | MORE_INDEXED | STREAMED


def same(element, *_):
    return element


def always(_):
    return True


def random_stages(rng, source):
    """Methods and their arguments. No chain is empty, and all end in batches of whole rows."""
    seed, size, calls = rng.randrange(99), rng.randint(1, 200), rng.choice([None, 1, 3])
    anywhere = [
        ("shuffle", {"buffer_size": size, "seed": seed}),
        ("repeat", {"count": 2}),
        ("take", {"count": size + 100}),
        ("map", {"fn": same, "num_parallel_calls": calls}),
        ("random_map", {"fn": same, "seed": seed, "num_parallel_calls": calls}),
        ("filter", {"fn": always}),
        ("prefetch", {"buffer_size": rng.randint(1, 4)}),
    ]
    first = [("shard", {"num_shards": 2, "index": 1}), ("skip", {"count": size})]
    if source not in STREAMED:
        first += [("shuffle", {"seed": seed}), ("sample", {"seed": seed})]
        first += [("shuffle", {"buffer_size": 4 * size, "seed": seed, "block_size": size})]
    # Ragged rows that a function has made would need padding.
    on_rows = [stage for stage in anywhere if source != "ragged" or "map" not in stage[0]]
    batch = {"batch_size": rng.randint(1, 100), "num_threads": rng.choice([None, 0, 1, 3])}
    return [
        *rng.sample(first, rng.randint(0, 1)),
        *rng.sample(on_rows, rng.randint(0, 3)),
        ("batch", batch),
        *rng.sample(anywhere, rng.randint(0, 2)),
    ]


def build(source, stages):
    dataset = ALL_SOURCES[source]()
    for method, arguments in stages:
        dataset = getattr(dataset, method)(**arguments)
    return dataset


def exercise(source, stages, steps, ending):
    """Leave a loop after `steps` batches, and check that a copy resumes with the rest."""
    dataset = build(source, stages)
    copy = pickle.loads(pickle.dumps(dataset))
    expected = list(build(source, stages))
    steps = min(steps, len(expected))
    batches = iter(dataset)
    rows = numbers(itertools.islice(batches, steps))
    if ending == "closed":
        batches.close()
    elif ending == "dropped":
        del batches
    rows += numbers(loaded(saved(dataset), copy))
    assert rows == numbers(expected)


def run_for(seconds, rng):
    """The memory held after each chain."""
    sizes, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        source = rng.choice(list(ALL_SOURCES))
        stages = random_stages(rng, source)
        case = source, stages, rng.randint(1, 20), rng.choice(["closed", "dropped", "live"])
        faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
        try:
            exercise(*case)
        except Exception as error:
            raise AssertionError(f"exercise{case} failed") from error
        if platform.libc_ver()[0] == "glibc":  # which keeps freed pages, up to a plateau
            ctypes.CDLL(None).malloc_trim(0)
        sizes.append(memory())
    return sizes


def soak(seconds, seed):
    print(f"SOAK_SEED={seed}")
    rng, levels = random.Random(seed), []
    # Larger pools gain a thread whenever more of their tasks overlap, which may be late in a run.
    pa.set_cpu_count(1)
    pa.set_io_thread_count(1)
    for source in ALL_SOURCES:  # pyarrow starts threads of its own, once
        numbers(ALL_SOURCES[source]().batch(8))
    for round_ in range(ROUNDS):
        sizes = run_for(seconds / ROUNDS, rng)
        levels.append(statistics.median(sizes))
        print(
            f"{len(sizes):6} chains {levels[-1] / MEBIBYTE:7.1f} MiB "
            f"{threads():3} threads {descriptors():3} descriptors",
            flush=True,
        )
        if round_ < WARM_ROUNDS:
            most_memory, most_threads, most_open = (
                max(levels) + MOST_GROWTH,
                threads(),
                descriptors(),
            )
        assert levels[-1] <= most_memory, "memory grows"
        assert eventually(lambda most=most_threads: threads() <= most), "threads grow"
        assert eventually(lambda most=most_open: descriptors() <= most), "descriptors grow"


def loops_of(rows, steps):
    """One loop after another over the same `rows` rows, each raised by the steps before it."""
    loader = Batcher(np.arange(rows), 1, shuffle=True, num_threads=2)
    return (before + batch for before in range(0, steps, rows) for batch in loader)


def long_loops(steps):
    """Each takes `steps` steps, and gives every number below that once."""
    with open("long.txt", "w") as file:
        file.writelines(f"{n}\n" for n in range(steps))
    pq.write_table(pa.table({"n": np.arange(2 * steps)}), "long.parquet", 10_000)
    lazy = read_parquet("long.parquet", "n", lazy=True).take(steps)
    lines = read_lines("long.txt", stream=True)
    stored = read_parquet("long.parquet", "n", stream=True)
    return {
        "loops of ten steps": loops_of(10, steps),
        "ten loops on the pool of threads": loops_of(steps // 10, steps),
        "prefetched batches": Batcher(np.arange(steps), 1, shuffle=True).prefetch(2),
        "a mix of an array and a stream": Dataset.mix(
            [Dataset.range(0, steps, 2).shuffle(), stored.take(steps).shard(2, 1)], [1, 1]
        ),
        "row groups in blocks": Batcher(lazy, 1, shuffle=True, block_size="chunks"),
        "a map over a stream": lines.map(int),
        "a filtered stream in a buffer": stored.filter(lambda n: n < steps).shuffle(10_000),
        "a threaded map, prefetched": Dataset.range(steps).shuffle().map(same, 2).prefetch(64),
        "a sequence on processes, collated": Batcher(
            Dataset.from_sequence(range(steps), processes=True), 1, shuffle=True, collate_fn=list
        ),
    }


def run_long_loop(name, dataset, steps):
    unseen, levels, seconds = np.ones(steps, bool), [], []
    elements = iter(dataset)
    for _ in range(10):
        began = time.process_time()
        for element in itertools.islice(elements, steps // 10):
            unseen[element] = False
        seconds.append(time.process_time() - began)
        levels.append(memory())
    assert next(elements, None) is None and not unseen.any(), "rows are lost or doubled"
    growth, slowdown = max(levels) - levels[0], min(seconds[-3:]) / max(seconds[:3])
    print(
        f"{steps:,} steps of {name}: {growth / MEBIBYTE:.1f} MiB more after the first tenth, "
        f"{sum(seconds):.0f} s",
        flush=True,
    )
    assert growth <= MOST_GROWTH, "memory grows"
    assert slowdown <= 1.5, "the time a step grows"


if __name__ == "__main__":
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_files(Path(folder))
        steps = int(os.environ.get("SOAK_STEPS", 10**7)) // 10 * 10
        for name, dataset in long_loops(steps).items():
            run_long_loop(name, dataset, steps)
        soak(
            float(os.environ.get("SOAK_SECONDS", 600)),
            int(os.environ.get("SOAK_SEED", random.randrange(10**6))),
        )
