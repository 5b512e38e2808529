"""One shuffled epoch of texts, each batch padded to its longest."""

from functools import partial

import numpy as np

from batcher import Dataset, Ragged
from bench import peers
from bench.harness import Contender, compare, require
from bench.workloads import check_order, shuffled_rows

ROWS, LONGEST, BATCH_SIZE = 200_000, 512, 64


def make_texts():
    """Tokens above zero. The first of each text is its row number plus one."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(4, 0.8, ROWS).astype(np.int64).clip(1, LONGEST)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    tokens = rng.integers(1, 50_000, offsets[-1], dtype=np.int32)
    tokens[offsets[:-1]] = np.arange(1, ROWS + 1)
    return Ragged(tokens, offsets), np.split(tokens, offsets[1:-1])


def padded_batch(ragged):
    return Dataset.from_tensor_slices(ragged).shuffle().padded_batch(BATCH_SIZE)


def fill(texts, rows):
    chosen = [texts[row] for row in rows.tolist()]
    batch = np.zeros((len(chosen), max(map(len, chosen))), np.int32)
    for place, text in enumerate(chosen):
        batch[place, : len(text)] = text
    return batch


def fill_loop(texts):
    return (fill(texts, rows) for rows in shuffled_rows(ROWS, BATCH_SIZE))


def pad_sequence_loop(pad_sequence, tensors):
    for rows in shuffled_rows(ROWS, BATCH_SIZE):
        yield pad_sequence([tensors[row] for row in rows.tolist()], batch_first=True)


def check_epoch(texts, batches):
    order = []
    for batch in map(np.asarray, batches):
        order.append(batch[:, 0] - 1)
        require(batch.dtype == np.int32, "the dtype has changed")
        require(np.array_equal(batch, fill(texts, order[-1])), "tokens or padding are wrong")
    check_order(order, ROWS, BATCH_SIZE)


def run():
    ragged, texts = make_texts()
    print(f"{ROWS:,} int32 rows, mean {ragged.lengths.mean():.0f} long, batch {BATCH_SIZE}")
    check = partial(check_epoch, texts)
    targets = {Contender("fill loop", partial(fill_loop, texts), check): 5}
    with peers.needed_by("pad_sequence"):
        import torch

        tensors = list(map(torch.from_numpy, texts))
        start = partial(pad_sequence_loop, torch.nn.utils.rnn.pad_sequence, tensors)
        targets[Contender("pad_sequence", start, check)] = 12
    compare(ROWS, Contender("batcher", partial(padded_batch, ragged), check), targets)
