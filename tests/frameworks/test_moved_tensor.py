"""Sharing a tensor with another process moves its memory."""

import copy
import importlib
import io
import pickle

import numpy as np
import pytest
import torch
from faults.process import MEBIBYTE, memory
from helpers import run_python

from batcher import Batcher, Dataset


def test_a_dataset_follows_its_tensor():
    tensor = torch.arange(5_000_000)
    dataset = Batcher(tensor, 4)
    tensor.share_memory_()
    assert pickle.loads(pickle.dumps(dataset)).peek().tolist() == [0, 1, 2, 3]
    assert dataset.peek().tolist() == [0, 1, 2, 3]


# A read of freed memory would end the process, so these run in one of their own.
MOVING = """
import sys, torch
from batcher import Batcher
values = torch.arange(10_000_000).view(-1, 2)
loader = Batcher(values[:, 1], 100_000, shuffle=True, num_threads=int(sys.argv[1]))
total = 0
for batch in {chain}:
    values.share_memory_()
    torch.full((10_000_000,), -1)  # which takes over any memory that was freed
    total += int(batch.sum())
print(total == int(values[:, 1].sum()))
"""


@pytest.mark.parametrize(
    ("chain", "threads"),
    [("loader", "0"), ("loader", "2"), ("loader.cast('float64').map(abs).prefetch(2)", "1")],
)
def test_a_tensor_may_move_during_a_loop(chain, threads):
    assert run_python("-c", MOVING.format(chain=chain), threads) == "True\n"


def test_a_tensor_that_was_looped_over_is_still_the_users_own():
    tensor = torch.arange(6)
    dataset = Batcher(tensor, 6)
    assert dataset.peek().tolist() == [0, 1, 2, 3, 4, 5]
    tensor += 1
    assert dataset.peek().tolist() == [1, 2, 3, 4, 5, 6]
    tensor.share_memory_().add_(1)
    assert dataset.peek().tolist() == [2, 3, 4, 5, 6, 7]


def test_a_tensor_that_was_looped_over_can_be_copied_and_saved():
    tensor, file = torch.arange(6), io.BytesIO()
    list(Batcher(tensor, 6))
    torch.save(tensor, file)
    assert torch.load(io.BytesIO(file.getvalue())).tolist() == [0, 1, 2, 3, 4, 5]
    assert copy.deepcopy(tensor).tolist() == [0, 1, 2, 3, 4, 5]


def test_a_tensor_frees_its_memory_when_nothing_holds_it():
    def loop_over_a_new_tensor():
        list(Batcher(torch.ones(20 * MEBIBYTE, dtype=torch.uint8), MEBIBYTE))

    loop_over_a_new_tensor()
    before = memory()
    for _ in range(30):
        loop_over_a_new_tensor()
    assert memory() - before < 200 * MEBIBYTE


@pytest.mark.parametrize("library", ["torch", "tensorflow", "jax"])
def test_a_tensor_over_a_reused_buffer_is_copied(library):
    buffer = Batcher(np.zeros(16, "float32"), 16).peek()  # aligned, so that each library views it
    module = importlib.import_module({"jax": "jax.numpy"}.get(library, library))

    def fill(n):
        buffer[:] = n
        if library == "tensorflow":
            return module.experimental.dlpack.from_dlpack(buffer.__dlpack__())
        return module.from_dlpack(buffer)

    held = list(Dataset.from_generator(lambda: range(4)).map(fill).shuffle(4, seed=0))
    assert sorted(float(row[0]) for row in held) == [0, 1, 2, 3]
