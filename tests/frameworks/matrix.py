"""The loaders over which every framework must keep the rule, and how to run ranks.

The rule: a run that is stopped at any step and resumed trains on exactly the rows of an unbroken
run, in the same order, and evaluation sees every row once.
"""

import atexit
import itertools
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from helpers import LOOPBACK, run_python

from batcher import Batcher, Dataset, Lazy, read_fixed_length

KINDS = ["plain", "several epochs", "endless", "filtered", "streamed file"]
FINITE_KINDS = [kind for kind in KINDS if kind != "endless"]
ROWS = 10


def loader_of(kind, folder, batch_size=3, *, count=ROWS, rows_as=None, seed=0, **options):
    """Shuffled batches of the numbers from 1 to `count`, or of what `rows_as` makes of each."""
    rows = Dataset.range(1, count + 1)
    if kind == "filtered":
        rows = Dataset.range(-4, count + 1).shuffle(seed=seed).filter(lambda row: row > 0)
    elif kind == "endless":  # Its loop, and so its chunks, must last from one call to the next.
        rows = Dataset.from_tensor_slices(Lazy(np.arange(1, count + 1)))
    elif kind == "streamed file":
        path = folder / f"rows-{count}-{os.getpid()}" / "rows.bin"
        if not path.exists():
            path.parent.mkdir()
            np.arange(1, count + 1).tofile(path)
        rows = read_fixed_length(path, 8, dtype="int64", stream=True)
        options["buffer_size"] = 4
    epochs = {"several epochs": 2, "endless": None}.get(kind, 1)
    rows = rows.map(rows_as) if rows_as else rows
    return Batcher(
        rows, batch_size, shuffle=kind != "filtered", seed=seed, epochs=epochs, **options
    )


def plain_loops(loader, loops, at_most=40):
    """The batches of so many loops with no framework, as lists."""
    batches = itertools.chain.from_iterable([loader] * loops)
    return [batch.tolist() for batch in itertools.islice(batches, at_most)]


def flat(batches):
    return [row for batch in batches for row in batch]


def run_ranks(script, folder, *arguments):
    """What two processes print, which run `script` and meet by `join_ranks`."""

    def run(rank):
        return run_python(
            *[script, folder, *arguments],
            RANK=str(rank),
            LOCAL_RANK=str(rank),
            WORLD_SIZE="2",
            LOCAL_WORLD_SIZE="2",
            MASTER_ADDR="127.0.0.1",
            MASTER_PORT="0",
            OMP_NUM_THREADS="1",
            GLOO_SOCKET_IFNAME=LOOPBACK,
            PYTHONPATH=os.pathsep.join(sys.path),
        )

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(run, range(2)))


def join_ranks(folder):
    """A framework's TCP store would listen on every interface, so the ranks meet in a file."""
    import datetime

    import torch.distributed as dist

    place, patience = (folder / "store").as_uri(), datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", place, patience, world_size=2, rank=int(os.environ["RANK"]))
    # gloo's threads need the GIL to free the last tensors that they sent, and abort the process if
    # Python has begun to shut down. Destroying the group does not end them while a model holds it.
    atexit.register(time.sleep, 0.5)
