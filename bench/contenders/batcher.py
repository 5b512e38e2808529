"""Batcher with its default arguments."""

from batcher import Batcher

NAME, KIND = "batcher", "ours"


def batches(features, labels, batch_size):
    return Batcher((features, labels), batch_size, shuffle=True)
