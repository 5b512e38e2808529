"""Pinned memory and copies to a CUDA device. Without one, only the order of the calls is tested."""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import naming, numbered
from resuming import loaded, saved_after
from torch.utils.data import TensorDataset

from batcher import Batcher, Dataset, Ragged
from batcher._stages.transform import cuda
from batcher.torch import DataLoader

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@needs_cuda
def test_batches_are_pinned():
    (batch,) = Batcher({"x": numbered((4, 3))}, 4).as_torch(pin_memory=True)
    assert batch["x"].is_pinned()
    assert batch["x"].tolist() == numbered((4, 3)).tolist()
    ((rows,),) = DataLoader(TensorDataset(torch.ones(4)), 4, pin_memory=True)
    assert rows.is_pinned()


@needs_cuda
@pytest.mark.parametrize("step_cycles", [0, 10**7])
@pytest.mark.parametrize("ahead", [0, 2])
def test_no_batch_is_overwritten_while_its_copy_or_its_step_runs(step_cycles, ahead):
    rows = np.broadcast_to(np.arange(400, dtype="float32")[:, None], (400, 1 << 18))
    bounds = []
    for batch in Batcher(rows, 8).as_torch("cuda").prefetch(ahead):
        torch.cuda._sleep(step_cycles)  # The loop runs ahead of the device, and frees its batches.
        bounds.append(torch.stack(batch.aminmax(dim=1)))
    assert torch.cat(bounds, 1).tolist() == [[*range(400)]] * 2


@needs_cuda
def test_ragged_rows_arrive_on_the_device():
    (batch,) = Batcher(Ragged.from_rows([[1], [2, 3]]), 2).as_torch("cuda")
    assert batch.is_cuda
    assert [row.tolist() for row in batch.unbind()] == [[1], [2, 3]]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no CUDA device")
def test_without_a_device_pinning_warns_and_changes_nothing():
    with pytest.warns(UserWarning, match=naming("pin_memory", "CUDA")):
        loader = Batcher(range(3), 3).as_torch(pin_memory=True)
    assert loader.peek().tolist() == [0, 1, 2]


@pytest.fixture
def calls(monkeypatch):
    """Stands in for CUDA, and lists the copies and the waits for them."""
    made, stepping = [], SimpleNamespace(device="cuda:0")

    def copy(tensor, device, non_blocking):
        made.append(f"copy {int(tensor.ravel()[0])}")
        return tensor

    def record_event():
        return SimpleNamespace(synchronize=partial(made.append, f"wait for {made[-2]}"))

    monkeypatch.setattr(cuda, "_copy_stream", lambda _: SimpleNamespace(record_event=record_event))
    monkeypatch.setattr(cuda, "pinned", torch.clone)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: stepping)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.Tensor, "to", copy)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda _, s: made.append(s is stepping))
    return made


def test_a_step_waits_for_its_own_copy_and_not_for_the_next(calls):
    for batch in Dataset.range(3).batch(1).as_torch("cuda"):
        calls.append(f"step {int(batch)}")
    is_kept_for_the_steps = True
    assert calls == [
        *["copy 0", is_kept_for_the_steps],
        *["copy 1", is_kept_for_the_steps, "wait for copy 0", "step 0"],
        *["copy 2", is_kept_for_the_steps, "wait for copy 1", "step 1"],
        *["wait for copy 2", "step 2"],
    ]


def test_the_batch_that_is_copied_ahead_is_lost_neither_to_a_state_nor_to_an_error(calls):
    def build():
        return Dataset.range(4).map(lambda n: 6 // int(3 - n)).batch(1).as_torch("cuda:0")

    loop = iter(loaded(saved_after(1, build()), build()))
    assert [int(next(loop)), int(next(loop))] == [3, 6]
    with pytest.raises(ZeroDivisionError):
        next(loop)
