"""Datasets under Hugging Face's `accelerate` and `transformers.Trainer`."""

from typing import TYPE_CHECKING

from batcher._frameworks.huggingface.loader import prepare

__all__ = ["Trainer", "prepare"]

if TYPE_CHECKING:
    from batcher._frameworks.huggingface.trainer import Trainer
else:

    def __getattr__(name: str) -> object:
        """`prepare` works without transformers, which is slow to import."""
        if name != "Trainer":
            raise AttributeError(f"module 'batcher.huggingface' has no attribute {name!r}")
        from batcher._frameworks.huggingface.trainer import Trainer

        return Trainer
