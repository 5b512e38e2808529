"""Datasets under Hugging Face's `accelerate` and `transformers.Trainer`."""

from typing import TYPE_CHECKING

__all__ = ["Trainer", "prepare"]

if TYPE_CHECKING:
    from batcher._frameworks.huggingface.loader import prepare
    from batcher._frameworks.huggingface.trainer import Trainer
else:

    def __getattr__(name: str) -> object:
        """Each name imports the package that it needs, and only when it is first used."""
        if name == "prepare":
            from batcher._frameworks.huggingface.loader import prepare

            return prepare
        if name == "Trainer":
            from batcher._frameworks.huggingface.trainer import Trainer

            return Trainer
        raise AttributeError(f"module 'batcher.huggingface' has no attribute {name!r}")
