"""Combined datasets give what tf.data's give, and feed PyTorch."""

import numpy as np
import pytest
import tensorflow as tf
import torch
from helpers import assert_same, numbered
from torch.utils.data import ConcatDataset, DataLoader, StackDataset, Subset, TensorDataset

from batcher import Batcher, Dataset

X, Y = numbered((7, 2), "float32"), np.arange(7)


def zipped(kind, structure):
    """tf.data ends with the shortest input."""
    return kind.zip(structure, **({"strict": False} if kind is Dataset else {}))


CHAINS = {
    "concatenate": lambda kind, a, b: a.concatenate(b).concatenate(a),
    "batches across the join": lambda kind, a, b: a.concatenate(b).batch(4).repeat(2),
    "batches, joined": lambda kind, a, b: a.batch(3).concatenate(b.batch(2)),
    "an empty input": lambda kind, a, b: a.take(0).concatenate(b).skip(1),
    "an endless last input": lambda kind, a, b: a.concatenate(b.repeat()).take(19).shard(2, 1),
    "zip": lambda kind, a, b: zipped(kind, (a, a.skip(2))),
    "zip of a nest": lambda kind, a, b: zipped(kind, {"a": a, "b": (b, kind.range(9))}).batch(2),
    "zip with an endless input": lambda kind, a, b: zipped(kind, (b.repeat(), a)).repeat(2),
    "zip of batches": lambda kind, a, b: zipped(kind, (a.batch(2), b.batch(1))),
    "zip of joins": lambda kind, a, b: zipped(kind, (a.concatenate(b), b.concatenate(a))).batch(3),
    "join of zips": lambda kind, a, b: zipped(kind, (a, b)).concatenate(zipped(kind, (b, a))),
}


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_the_elements_are_those_of_tf_data(chain):
    def build(kind):
        a, b = (kind.from_tensor_slices({"x": x, "y": y}) for x, y in [(X, Y), (-X[:3], -Y[:3])])
        return chain(kind, a, b)

    expected = list(build(tf.data.Dataset).as_numpy_iterator())
    assert_same(list(build(Dataset)), expected)
    assert build(Dataset).count() == len(expected)


def test_the_batches_are_those_of_the_datasets_of_torch():
    x, y, rows = torch.from_numpy(X), torch.from_numpy(Y), torch.tensor([9, 0, 13, 4, 4])
    theirs = StackDataset(*(ConcatDataset([TensorDataset(c), TensorDataset(-c)]) for c in (x, y)))
    slices = Dataset.from_tensor_slices
    ours = Dataset.zip(*(slices((c,)).concatenate(slices((-c,))) for c in (x, y)))
    expected = DataLoader(Subset(theirs, rows.tolist()), 2)
    torch.testing.assert_close(list(Batcher(ours.select(rows), 2).as_torch()), list(expected))


def test_a_mix_follows_a_tensor_that_moves_to_shared_memory():
    tensors = [torch.arange(4), torch.arange(10, 14)]
    mixed = Dataset.mix(map(Dataset.from_tensor_slices, tensors)).batch(8).as_torch()
    assert mixed.peek().tolist() == [0, 10, 1, 11, 2, 12, 3, 13]
    tensors[1].share_memory_()
    tensors[1] += 10
    assert mixed.peek().tolist() == [0, 20, 1, 21, 2, 22, 3, 23]
