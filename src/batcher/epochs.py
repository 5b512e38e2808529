"""Which epoch comes next: the only state that datasets change."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable

from batcher.loop import Loop
from batcher.seeds import Seed

_claiming = threading.Lock()


def _renew_lock() -> None:
    global _claiming
    _claiming = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


class Counter:
    """The first epoch that no loop has claimed."""

    def __init__(self, epoch: int = 0) -> None:
        self.epoch = epoch


class Tracker:
    """The loops of one dataset. It holds no data, so a chain of trackers keeps none alive."""

    def __init__(self, counter: Counter) -> None:
        self.counter = counter
        self.latest: Loop | None = None

    def preview(self, loop: Loop, seeds: Iterable[Seed]) -> None:
        """Begin `loop` where the next one will, and claim nothing."""
        loop.begin(self.counter.epoch, None, seeds)

    def claim(self, loop: Loop, seeds: Iterable[Seed], span: int) -> None:
        """Begin `loop` as the next one, with `span` epochs of its own."""
        with _claiming:
            self.preview(loop, seeds)
            self.counter.epoch += span
            self.latest = loop

    def set_epoch(self, epoch: int) -> None:
        self.counter.epoch = epoch
