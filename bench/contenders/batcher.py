"""Batcher with its default arguments."""

from batcher import Batcher


def batches(features, labels, batch_size):
    return Batcher((features, labels), batch_size, shuffle=True)
