"""Finds the caller on the stack, because frameworks tell a loader nothing of themselves."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType

LIGHTNING = ("lightning.pytorch", "pytorch_lightning")


def calling_module() -> str:
    """The module that called the function that calls this."""
    try:
        return module_of(sys._getframe(2))  # This makes no object of the frame in between.
    except ValueError:
        return ""


def called_by_lightning() -> bool:
    """Whether Lightning is anywhere on the stack, as it is in a user's hook too."""
    return any(name in sys.modules for name in LIGHTNING) and any(calling_frames(*LIGHTNING))


def is_sampled_by_torch(dataset: object) -> bool:
    """Whether the caller's caller is a sampler of torch's that takes `dataset` for its rows."""
    frame = sys._getframe(1).f_back
    if frame is None or not module_of(frame).startswith("torch.utils.data"):
        return False
    sampler = frame.f_locals.get("self")
    return any(getattr(sampler, name, None) is dataset for name in ("data_source", "dataset"))


def calling_frames(*packages: str) -> Iterator[FrameType]:
    """The frames of the stack that run code of `packages`, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if module_of(frame).startswith(packages):
            yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""
