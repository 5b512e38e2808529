"""Sharing a tensor with another process moves its memory."""

import pickle

import torch

from batcher import Batcher


def test_a_dataset_follows_its_tensor():
    tensor = torch.arange(5_000_000)
    dataset = Batcher(tensor, 4)
    tensor.share_memory_()
    assert pickle.loads(pickle.dumps(dataset)).peek().tolist() == [0, 1, 2, 3]
    assert dataset.peek().tolist() == [0, 1, 2, 3]
