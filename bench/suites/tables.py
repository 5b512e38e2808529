"""One shuffled epoch of an Arrow table, a Hugging Face dataset and a frame, by `from_table`."""

import tempfile
from functools import partial

import numpy as np
import pyarrow as pa

from batcher import Dataset
from bench import peers
from bench.files import mixed_frame
from bench.harness import Contender, compare, report, require, time_prefix
from bench.suites.file_memory import own_bytes
from bench.suites.memory import PROCESS, in_new_processes
from bench.workloads import check_order, shuffled_rows

CHUNK_ROWS = 1000
TOKEN_ROWS, LONGEST_ROW, TOKEN_BATCH = 400_000, 500, 64  # These make 400 MB of int32.


def chunked(rows, size):
    print(f"{rows:,} rows of 10 numeric columns in chunks of {CHUNK_ROWS:,}, batch {size}")
    arrays = {f"x{n}": np.arange(rows, dtype=["i8", "f4", "f8"][n % 3]) for n in range(10)}
    table = pa.Table.from_batches(
        pa.record_batch({name: each[at : at + CHUNK_ROWS].copy() for name, each in arrays.items()})
        for at in range(0, rows, CHUNK_ROWS)
    )

    def check(batches):
        batches = list(batches)
        require(
            all((b["x0"] == each).all() for b in batches for each in b.values()), "rows are torn"
        )
        check_order([batch["x0"] for batch in batches], rows, size)

    def contender(name, make):
        return Contender(name, lambda: make().shuffle(seed=0).batch(size), check)

    plain, made = (
        contender("arrays", partial(Dataset.from_tensor_slices, arrays)),
        Dataset.from_table(table),
    )
    compare(rows, contender("chunks", lambda: made), {plain: 0.6})
    compare(rows, contender("with set-up", partial(Dataset.from_table, table)), {plain: None})


def save_tokens(folder):
    """Every token of a row is the row's number, counted from 1."""
    import datasets

    lengths = np.random.default_rng(0).integers(1, LONGEST_ROW + 1, TOKEN_ROWS)
    values = np.repeat(np.arange(1, TOKEN_ROWS + 1, dtype="int32"), lengths)
    tokens = pa.ListArray.from_arrays(np.r_[0, lengths.cumsum()], values)
    datasets.disable_progress_bars()
    datasets.Dataset(pa.table({"input_ids": tokens})).save_to_disk(folder)
    return lengths


def padded_by_us(folder):
    import datasets

    rows = Dataset.from_table(datasets.load_from_disk(folder), "input_ids")
    return rows.shuffle(seed=0).padded_batch(TOKEN_BATCH)


def padded_by_dataloader(folder, form):
    import datasets
    import torch

    def pad(rows):
        tensors = [torch.as_tensor(row["input_ids"]) for row in rows]
        return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)

    rows = datasets.load_from_disk(folder).with_format(form)
    return torch.utils.data.DataLoader(rows, TOKEN_BATCH, shuffle=True, collate_fn=pad)


def own_megabytes(folder):
    """The most that a loop holds, less the mapped file and what the imports take."""
    import datasets  # noqa: F401

    before = own_bytes()
    return max(own_bytes() - before for _ in padded_by_us(folder)) / 1e6


def tokens():
    print(f"{TOKEN_ROWS:,} lists of tokens on disk, shuffled and padded, batch {TOKEN_BATCH}")
    with tempfile.TemporaryDirectory() as folder:
        lengths = save_tokens(folder)

        def check(batches):
            for _, batch in zip(range(100), map(np.asarray, batches), strict=False):
                expected = lengths[batch[:, 0] - 1]
                require(np.array_equal((batch == batch[:, :1]).sum(1), expected), "rows are torn")

        clock = partial(time_prefix, length=TOKEN_ROWS // TOKEN_BATCH)
        rivals = {
            Contender(
                f"DataLoader of {name}", partial(padded_by_dataloader, folder, form), check, clock
            ): 100
            for name, form in {"lists": None, "tensors": "torch"}.items()
        }
        compare(TOKEN_ROWS, Contender("batcher", partial(padded_by_us, folder), check), rivals)
        if PROCESS.exists():
            report("our own memory", in_new_processes(own_megabytes, folder), "MB", at_most=100)


def frame(rows, size):
    print(f"A frame of {rows:,} rows: 5 numbers, 2 categoricals and a text, batch {size}")
    table = mixed_frame(rows)

    def check(batches):
        order = []
        for batch in batches:
            order.append(np.asarray(batch["row"]))
            if len(order) <= 20:
                expected = table.iloc[order[-1]]
                require(all(list(batch[n]) == list(expected[n]) for n in table), "rows are torn")
        check_order(order, rows, size)

    ours = Contender("batcher", lambda: Dataset.from_table(table).shuffle().batch(size), check)
    iloc = Contender("iloc", lambda: (table.iloc[at] for at in shuffled_rows(rows, size)), check)
    compare(rows, ours, {iloc: 4})


def run():
    for size in 32, 1024:
        chunked(2_000_000, size)
    with peers.needed_by("Hugging Face"):
        tokens()
    with peers.needed_by("the frame"):
        for size in 32, 256, 1024:
            frame(500_000, size)
