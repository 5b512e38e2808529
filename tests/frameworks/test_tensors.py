"""CPU tensors work as columns."""

import pickle

import pytest
import torch
from helpers import assert_fresh, assert_same

from batcher import Batcher, Dataset, Permutation, tf1


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("view", [torch.clone, torch.t, lambda tensor: tensor[1::2, 3]])
def test_batches_of_a_tensor_are_arrays_of_its_dtype(view, dtype):
    tensor = view(torch.arange(120).reshape(12, 10).to(dtype))
    order = torch.from_numpy(Permutation(len(tensor), seed=0)[:])
    loader = Batcher({"x": tensor, "row": torch.arange(len(tensor))}, 4, shuffle=True, seed=0)
    expected = [{"x": tensor[rows].numpy(), "row": rows.numpy()} for rows in order.split(4)]
    assert_fresh(loader.peek()["x"], tensor.numpy())
    assert_same(list(pickle.loads(pickle.dumps(loader))), expected)
    assert_same(list(loader), expected)


def test_tensors_serve_as_weights_and_labels():
    labels, rows = torch.arange(20) % 2, Dataset.range(20)
    assert labels[rows.sample(weights=labels.double()).to_arrays()].all()
    assert labels[rows.split([14, 6], stratify=labels)[1].to_arrays()].sum() == 3


def test_a_tensor_that_is_given_twice_is_pickled_once():
    tensor = torch.arange(10_000)
    loader = Batcher((tensor, tensor), 4)
    loader.peek()
    assert len(pickle.dumps(loader)) < 1.5 * tensor.nbytes


def test_an_example_of_a_queue_outlives_the_move_of_its_tensor():
    tensor = torch.arange(100_000)
    batches = tf1.batch([tensor], 2)
    tensor.share_memory_()
    assert_same(batches.peek(), torch.stack([tensor, tensor]).numpy())
