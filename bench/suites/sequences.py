"""Texts in batches by length and in packed rows, and windows of a series."""

import time
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from batcher import Dataset, Ragged
from bench import headlines, peers
from bench.harness import Contender, each_round, race, report, require, speedups, time_loop
from bench.workloads import shuffled_rows

ROWS, LONGEST, MAX_TOKENS, POOL_ROWS, PACKED_BATCH = 200_000, 1024, 16_384, 16_384, 32
# The slowest peers get only so many of the rows, and are compared by tokens a second.
FEW_ROWS = 20_000
SERIES_SHAPE, WINDOW, WINDOW_BATCH = (1_000_000, 7), 96, 256
RESUMED_TOKENS = 10**9


def make_texts(rows=ROWS):
    """Tokens above zero, so that padding shows."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(5, 1, rows).astype(np.int64).clip(1, LONGEST)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    return Ragged(rng.integers(1, 50_000, offsets[-1], dtype=np.int32), offsets)


def check_tokens(texts, name, least_full, tokens_of, batches):
    """Every token has to come once. Prints how much of the batches is tokens."""
    counts, places = np.zeros(50_000, np.int64), 0
    for batch in batches:
        tokens = np.asarray(tokens_of(batch))
        counts += np.bincount(tokens.ravel(), minlength=len(counts))
        places += tokens.size
    expected = np.bincount(texts.values, minlength=len(counts))
    require(np.array_equal(counts[1:], expected[1:]), f"{name} doubled or lost tokens")
    report(name, [100 * len(texts.values) / places], "% real", at_least=least_full)


def contender(name, start, texts, tokens_of=lambda batch: batch, least_full=None):
    """Its clock gives the seconds for a million tokens."""
    check = partial(check_tokens, texts, name, least_full, tokens_of)
    return Contender(name, start, check, lambda start: time_loop(start) * 1e6 / len(texts.values))


def compare_rates(ours, targets, unit="M tokens/s", headline=None):
    seconds = race([ours, *targets], rounds=5)
    if headline and targets:
        rivals = [rival.name for rival in targets]
        headlines.record("Tokens", headline, unit, 1, seconds, ours.name, rivals)
    for name, samples in seconds.items():
        report(name, [1 / elapsed for elapsed in samples], unit)
    for rival, target in targets.items():
        ratios = speedups(seconds, of=ours.name, over=rival.name)
        report(f"batcher / {rival.name}", ratios, "x", at_least=target)


def shuffled(texts):
    return Dataset.from_tensor_slices(texts).shuffle()


def first(batch):
    return batch[0]


# Batches by length


def sort_and_fill(texts, rows):
    lengths = texts.lengths
    for pool in shuffled_rows(len(texts), POOL_ROWS):
        pool = pool[np.argsort(-lengths[pool], kind="stable")].tolist()
        start = 0
        while start < len(pool):
            width = len(rows[pool[start]])
            chosen = pool[start : start + MAX_TOKENS // width]
            batch = np.zeros((len(chosen), width), np.int32)
            for place, row in enumerate(chosen):
                batch[place, : len(rows[row])] = rows[row]
            yield batch
            start += len(chosen)


def tf_buckets(tf, texts):
    bounds = np.unique(np.geomspace(16, LONGEST, 24).astype(int)).tolist()
    sizes = [MAX_TOKENS // bound for bound in [*bounds, LONGEST]]
    values, offsets = tf.constant(texts.values), tf.constant(texts.offsets)
    rows = tf.data.Dataset.range(len(texts)).shuffle(len(texts))
    rows = rows.map(lambda row: values[offsets[row] : offsets[row + 1]])
    batches = rows.bucket_by_sequence_length(tf.size, [bound + 1 for bound in bounds], sizes)
    return batches.prefetch(tf.data.AUTOTUNE).as_numpy_iterator()


def by_length(texts, rows):
    print(f"batch_by_length(max_tokens={MAX_TOKENS})")
    targets = {contender("numpy loop", partial(sort_and_fill, texts, rows), texts): 5}
    with peers.needed_by("bucket_by_sequence_length"):
        import tensorflow as tf

        targets[contender("tf.data", partial(tf_buckets, tf, texts), texts)] = 300

    def start():
        return shuffled(texts).batch_by_length(max_tokens=MAX_TOKENS)

    ours = contender("batcher", start, texts, least_full=98)
    compare_rates(ours, targets, headline="padded batches of similar length")


# Packing


def packed(texts, **options):
    return shuffled(texts).pack(LONGEST, **options).batch(PACKED_BATCH)


def trl_packed(pack_dataset, table):
    """TRL only packs, once. It neither shuffles, nor pads, nor makes batches or positions."""
    yield pack_dataset(table, LONGEST, strategy="bfd", map_kwargs={"load_from_cache_file": False})


def trl_tokens(table):
    rows = table.data.column("input_ids").combine_chunks()
    return Ragged(rows.values.to_numpy(), rows.offsets.to_numpy()).to_dense(length=LONGEST)


def grain_packed(grain, rows):
    texts = grain.MapDataset.source(rows).shuffle(0).map(lambda row: {"tokens": row})
    stream = texts.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    fitted = grain.experimental.FirstFitPackIterDataset(
        stream, length_struct={"tokens": LONGEST}, num_packing_bins=128
    )
    return fitted.batch(PACKED_BATCH)


def pack_whole(texts, rows):
    print(f"pack({LONGEST}), batch {PACKED_BATCH}")
    targets = {}
    with peers.needed_by("pack_dataset"):
        import datasets
        import pyarrow as pa
        from trl import pack_dataset

        datasets.disable_progress_bars()
        lists = pa.ListArray.from_arrays(texts.offsets.astype(np.int32), texts.values)
        table = datasets.Dataset(pa.table({"input_ids": lists}))
        targets[contender("TRL", partial(trl_packed, pack_dataset, table), texts, trl_tokens)] = 35
    with peers.needed_by("FirstFitPackIterDataset"):
        import grain

        start = partial(grain_packed, grain, rows[:FEW_ROWS])
        targets[contender("Grain", start, texts[:FEW_ROWS], lambda batch: batch["tokens"])] = 200
    ours = contender("batcher", partial(packed, texts), texts, first, 99.8)
    compare_rates(ours, targets, headline="whole texts packed into rows")


def cut_stream(texts, rows):
    """A pool of rows is joined, and its tokens, segments and positions are cut into batches."""
    lengths, places = texts.lengths, np.arange(LONGEST, dtype=np.int32)
    tokens, is_first = np.zeros(0, np.int32), np.zeros(0, bool)
    pools = list(shuffled_rows(len(texts), 1024))
    for pool in pools:
        firsts = len(tokens) + np.cumsum(lengths[pool]) - lengths[pool]
        tokens = np.concatenate([tokens, *(rows[row] for row in pool.tolist())])
        if pool is pools[-1]:
            tokens = np.pad(tokens, (0, -len(tokens) % LONGEST))
        is_first = np.concatenate([is_first, np.zeros(len(tokens) - len(is_first), bool)])
        is_first[firsts], is_first[::LONGEST] = True, True
        whole = len(tokens) - len(tokens) % (LONGEST * (1 if pool is pools[-1] else PACKED_BATCH))
        starts = np.flatnonzero(is_first[:whole])
        sizes, columns = np.diff(starts, append=whole), (starts % LONGEST).astype(np.int32)
        numbers = np.arange(len(starts), dtype=np.int32)
        numbers -= np.maximum.accumulate(numbers * (columns == 0)) - 1
        segments = numbers.repeat(sizes).reshape(-1, LONGEST)
        positions = places - columns.repeat(sizes).reshape(-1, LONGEST)
        packed_rows = tokens[:whole].reshape(-1, LONGEST)
        for at in range(0, len(packed_rows), PACKED_BATCH):
            yield tuple(each[at : at + PACKED_BATCH] for each in (packed_rows, segments, positions))
        tokens, is_first = tokens[whole:], is_first[whole:]


def pack_split(texts, rows):
    print(f"pack({LONGEST}, split=True), batch {PACKED_BATCH}")
    ours = contender("batcher", partial(packed, texts, split=True), texts, first)
    loop = contender("numpy loop", partial(cut_stream, texts, rows), texts, first)
    compare_rates(ours, {loop: 4})


# Windows


def index_view(series):
    view = np.moveaxis(sliding_window_view(series, WINDOW, axis=0), -1, 1)
    return (view[rows] for rows in shuffled_rows(len(view), WINDOW_BATCH))


def check_windows(series, batches):
    starts = []
    for batch in batches:
        starts.append(batch[:, 0, 0].astype(np.int64))
        require(batch.flags.c_contiguous, "a batch is not contiguous")
        require(np.array_equal(batch, series[starts[-1][:, None] + range(WINDOW)]), "wrong rows")
    every_start = np.arange(len(series) - WINDOW + 1)
    require(np.array_equal(np.sort(np.concatenate(starts)), every_start), "windows were lost")


def windows():
    print(f"windows({WINDOW}) of {SERIES_SHAPE} float32, shuffled, batch {WINDOW_BATCH}")
    series = np.random.default_rng(0).random(SERIES_SHAPE, np.float32)
    series[:, 0] = range(len(series))
    check = partial(check_windows, series)

    def start():
        return Dataset.from_tensor_slices(series).windows(WINDOW).shuffle().batch(WINDOW_BATCH)

    view = Contender("sliding_window_view", partial(index_view, series), check)
    compare_rates(Contender("batcher", start, check), {view: 2.5}, "epochs/s")


# Resuming


def resuming(texts):
    """From `load_state_dict` to the first batch, deep in an endless mix of two corpora."""
    print(f"resuming after {RESUMED_TOKENS:,} tokens")
    series = np.zeros(SERIES_SHAPE, np.float32)

    def mixed():
        rows = Dataset.from_tensor_slices(texts)
        return Dataset.mix([rows.shuffle(seed=seed).repeat() for seed in (0, 1)], [0.7, 0.3])

    def windowed():
        return Dataset.from_tensor_slices(series).windows(WINDOW).shuffle(seed=0).repeat()

    chains = {
        "batch_by_length": lambda: mixed().batch_by_length(max_tokens=MAX_TOKENS),
        "pack": lambda: mixed().pack(LONGEST).batch(PACKED_BATCH),
        "pack, split": lambda: mixed().pack(LONGEST, split=True).batch(PACKED_BATCH),
        "windows": lambda: windowed().batch(WINDOW_BATCH),
    }
    for name, build in chains.items():
        dataset, seen = build(), 0
        batches = iter(dataset)
        while seen < RESUMED_TOKENS:
            batch = next(batches)
            seen += np.count_nonzero(batch[0] if isinstance(batch, tuple) else batch) or batch.size
        state, expected, samples = dataset.state_dict(), next(batches), []
        batches.close()
        for _ in each_round():
            restarted = build()
            began = time.perf_counter()
            restarted.load_state_dict(state)
            batch = next(iter(restarted))
            samples.append(1e3 * (time.perf_counter() - began))
            require(np.array_equal(batch, expected), "the resumed batch is another")
        report(name, samples, "ms", at_most=20)


def run():
    texts = make_texts()
    rows = list(texts)
    print(f"{ROWS:,} int32 rows, mean {texts.lengths.mean():.0f} long, shuffled")
    for part in (by_length, pack_whole, pack_split):
        part(texts, rows)
    windows()
    resuming(texts)
