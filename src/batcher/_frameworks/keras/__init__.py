"""A dataset as Keras 3 takes it. Importing this package imports Keras."""

from batcher._frameworks.keras.dataset import KerasDataset

__all__ = ["KerasDataset"]
