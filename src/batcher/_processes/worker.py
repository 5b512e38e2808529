"""What runs in a worker process."""

from __future__ import annotations

import math
import random
import signal
import sys
from collections.abc import Callable
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from batcher._columns.snapshot import snapshot
from batcher._core import exit_when_closed
from batcher._processes import loky, messages
from batcher._processes.mailbox import SharedFile, Slot


class Worker:
    """A pool gives each of its processes one of these, and the process then inherits its files."""

    def __init__(
        self, mailbox: SharedFile, lifeline: SharedFile, function_file: SharedFile, start: int
    ) -> None:
        self.mailbox, self.lifeline = mailbox, lifeline
        self.function_place = function_file, start

    def begin(self) -> None:
        global _worker
        _worker = self
        exit_when_closed(self.lifeline.fileno())
        # A terminal sends Ctrl-C to the workers too, but it is the loop that decides what follows.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        # loky would take the pages of mapped data for a leak, and replace the worker.
        loky.process_executor._MEMORY_LEAK_CHECK_DELAY = math.inf

    @cached_property
    def function(self) -> Callable[..., Any]:
        """It is read in the first task, so that an error in that reaches the loop."""
        function: Callable[..., Any] = messages.read_function(*self.function_place)
        # A fork, or a module that seeds as it is imported, leaves all workers with the same states.
        random.seed()
        np.random.seed()
        if torch := sys.modules.get("torch"):
            torch.default_generator.seed()
            torch.set_num_threads(1)
        return function

    def run(self, slot: Slot) -> tuple[float, int]:
        function, began = self.function, perf_counter()
        all_arguments = messages.read_with_classes(slot.reader())
        with slot.writer() as out:
            for arguments in all_arguments:
                if not slot.is_wanted:
                    break
                try:
                    value = None if arguments is None else snapshot(function(*arguments))
                except BaseException as error:
                    messages.write_error(error, out)
                else:
                    messages.write_value(value, out)
            size = out.tell()
        # Workers are killed when they are no longer needed, which would lose what they had printed.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        return perf_counter() - began, size


_worker: Worker


def run_task(slot_number: int) -> tuple[float, int]:
    """Replace the arguments in a slot by their outcomes. Returns the seconds and bytes it took."""
    return _worker.run(Slot(_worker.mailbox, slot_number))
