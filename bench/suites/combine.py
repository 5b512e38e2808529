"""`concatenate`, `mix`, `zip` and `select`, against the plain chain and against other loaders.

Each peer mixes row numbers, and fetches a whole batch at a time, which is its fastest way. All the
peers' mixes but Grain's are random, so their shares are only checked roughly.
"""

import itertools
import tracemalloc
from functools import partial

import numpy as np

from batcher import Dataset, Permutation, Ragged
from bench import peers
from bench.harness import Contender, compare, race, report, require, time_prefix
from bench.workloads import WORKLOADS, check_epoch, checked_rows, chosen

SHARDS, WEIGHTS = 100, [0.7, 0.3]
CHECKED_BATCHES = 200
RESUMED_ROWS = 10**9


def cut(data, count):
    """`count` datasets, each with arrays of its own."""
    parts = zip(*(np.array_split(column, count) for column in data), strict=True)
    return [Dataset.from_tensor_slices(tuple(map(np.copy, part))) for part in parts]


def concatenated(workload, data, plain):
    print(f"{workload}: {SHARDS} shards, concatenated and fully shuffled")
    shards, size = cut(data, SHARDS), workload.batch_size

    def start():
        return Dataset.concatenate(*shards).shuffle(seed=0).batch(size)

    compare(workload.rows, Contender("concatenate", start, plain.check), {plain: 0.6})
    tracemalloc.start()
    start().peek()
    share = tracemalloc.get_traced_memory()[1] / sum(column.nbytes for column in data)
    tracemalloc.stop()
    report("allocated / size of the data", [share], "x", at_most=0.01)


def zipped_and_selected(workload, data, plain):
    print(f"{workload}: features zipped with labels, and all rows selected in another order")
    size, columns = workload.batch_size, list(map(Dataset.from_tensor_slices, data))
    order, rows = Permutation(workload.rows, 1)[:], Dataset.from_tensor_slices(data)
    variants = {
        "zip, shuffle": lambda: Dataset.zip(*columns).shuffle(seed=0),
        "shuffle, zip": lambda: Dataset.zip(*(each.shuffle(seed=0) for each in columns)),
        "select, shuffle": partial(rows.select(order).shuffle, seed=0),
    }
    for name, make in variants.items():
        ours = Contender(name, lambda make=make: make().batch(size), plain.check)
        compare(workload.rows, ours, {plain: None})


def mix_of(inputs):
    return Dataset.mix([each.shuffle(seed=0).repeat() for each in inputs], WEIGHTS)


def grain_mix(data, size):
    import grain

    half = len(data[0]) // 2
    inputs = [grain.MapDataset.range(at, at + half).shuffle(seed=0).repeat() for at in (0, half)]
    batches = grain.MapDataset.mix(inputs, WEIGHTS).batch(
        size, batch_fn=lambda rows: tuple(column.take(np.array(rows), 0) for column in data)
    )
    options = grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    return partial(batches.to_iter_dataset, options)


def tf_data_mix(data, size):
    import tensorflow as tf

    half, columns = len(data[0]) // 2, list(map(tf.constant, data))
    inputs = [tf.data.Dataset.range(at, at + half).shuffle(half).repeat() for at in (0, half)]
    numbers = tf.data.Dataset.sample_from_datasets(inputs, WEIGHTS).batch(size)
    batches = numbers.map(
        lambda rows: tuple(tf.gather(column, rows) for column in columns), tf.data.AUTOTUNE
    )
    return lambda: batches.prefetch(tf.data.AUTOTUNE)


def hugging_face_mix(data, size):
    import datasets

    half = len(data[0]) // 2
    inputs = [datasets.Dataset.from_dict({"row": np.arange(at, at + half)}) for at in (0, half)]

    def start():
        shuffled = [each.shuffle(seed=0) for each in inputs]
        mixed = datasets.interleave_datasets(
            shuffled, WEIGHTS, 0, stopping_strategy="all_exhausted"
        )
        for batch in mixed.with_format("numpy").iter(size):
            yield tuple(column.take(batch["row"], 0) for column in data)

    return start


def mixed(workload, data, plain):
    print(f"{workload}: two shuffled and repeated halves, mixed 70/30")
    halves, size = cut(data, 2), workload.batch_size

    def check(batches):
        rows = np.concatenate(checked_rows(*data, itertools.islice(batches, CHECKED_BATCHES)))
        require(abs(np.mean(rows < workload.rows // 2) - WEIGHTS[0]) < 0.03, "the shares are wrong")
        require(len(np.unique(rows)) == len(rows), "rows are doubled")

    targets = {plain: 0.5}
    rivals = {"Grain": (grain_mix, 100), "tf.data": (tf_data_mix, 1)}
    for name, (make, target) in (rivals | {"Hugging Face": (hugging_face_mix, 1)}).items():
        with peers.needed_by(name):
            clock = partial(time_prefix, length=workload.rows // size)
            targets[Contender(name, make(data, size), check, clock)] = target
    ours = Contender("mix", lambda: mix_of(halves).take(workload.rows).batch(size), check)
    compare(workload.rows, ours, targets)


def resumed(workload, data):
    print(f"First batch after resuming that mix at row {RESUMED_ROWS:,}")
    halves, size, half = cut(data, 2), workload.batch_size, workload.rows // 2
    # A state does not depend on the values, the batch size or the world size. So the rows are
    # passed over quickly, by one of many ranks over rows that take no memory.
    far = mix_of([Dataset.from_tensor_slices(range(half))] * 2).batch(10**4).distribute(0, 10**4)
    for _ in itertools.islice(far, RESUMED_ROWS // 10**4):
        pass
    state = far.state_dict()

    def first_batch():
        batches = mix_of(halves).batch(size)
        batches.load_state_dict(state)
        return itertools.islice(batches, 1)

    def check(batches):
        (rows,) = checked_rows(*data, batches)
        epoch, position = divmod(RESUMED_ROWS * 7 // 10, half)
        first = rows[rows < half]
        expected = Permutation(half, 0, epoch)[position : position + len(first)]
        require(len(first) and np.array_equal(first, expected), "the mix resumes at the wrong row")

    seconds = race([Contender("resume", first_batch, check)])["resume"]
    report("time", [1e3 * elapsed for elapsed in seconds], "ms", at_most=10)


def ragged(rows=200_000, size=64):
    print(f"{rows:,} ragged rows: {SHARDS} shards, concatenated, shuffled and padded")
    lengths = np.random.default_rng(0).integers(1, 256, rows)
    tokens = Ragged(np.repeat(np.arange(rows, dtype="int32"), lengths), np.r_[0, lengths.cumsum()])
    parts = np.array_split(np.arange(rows), SHARDS)
    shards = [Dataset.from_tensor_slices(tokens[part]) for part in parts]

    def contender(name, make):
        def check(batches):
            firsts = np.concatenate([batch[:, 0] for batch in batches])
            require(np.array_equal(firsts, Permutation(rows, 0)), "the rows are wrong")

        return Contender(name, lambda: make().shuffle(seed=0).padded_batch(size), check)

    plain = contender("plain", partial(Dataset.from_tensor_slices, tokens))
    compare(rows, contender("concatenate", partial(Dataset.concatenate, *shards)), {plain: None})


def measure(workload):
    data, size = workload.make(), workload.batch_size
    rows = Dataset.from_tensor_slices(data)
    plain = Contender(
        "plain", lambda: rows.shuffle(seed=0).batch(size), partial(check_epoch, *data, size)
    )
    concatenated(workload, data, plain)
    zipped_and_selected(workload, data, plain)
    mixed(workload, data, plain)
    resumed(workload, data)


def run():
    for workload in chosen(WORKLOADS[0], WORKLOADS[1]):
        measure(workload)
    ragged()
