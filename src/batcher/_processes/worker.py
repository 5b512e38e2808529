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
from batcher._processes import loky
from batcher._processes.function_file import FunctionFile
from batcher._processes.mailbox import SharedFile, Slot
from batcher._processes.outcomes import write_error, write_value
from batcher._processes.pickling import receive
from batcher._runtime.cpus import allowed_cpus, run_on

# A terminal or a scheduler sends these and Ctrl-C to all the processes of a job. If the loop's
# process handles one, as to save a checkpoint, then that decides what follows.
JOB_SIGNALS = signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2


class Worker:
    """A pool gives each of its processes one of these, and the process then inherits its files."""

    def __init__(self, mailbox: SharedFile, lifeline: SharedFile, file: FunctionFile) -> None:
        self.mailbox, self.lifeline, self.file = mailbox, lifeline, file
        handled = [each for each in JOB_SIGNALS if signal.getsignal(each) != signal.SIG_DFL]
        self.ignored_signals = [signal.SIGINT, *handled]
        self.cpus = allowed_cpus()

    def begin(self) -> None:
        global _worker
        _worker = self
        exit_when_closed(self.lifeline.fileno())
        for number in self.ignored_signals:
            signal.signal(number, lambda *_: None)  # Programs that it runs would inherit SIG_IGN.
        # loky would take the pages of mapped data for a leak, and replace the worker.
        loky.process_executor._MEMORY_LEAK_CHECK_DELAY = math.inf

    @cached_property
    def function(self) -> Callable[..., Any]:
        """It is read in the first task, so that an error in that reaches the loop."""
        try:
            function: Callable[..., Any] = self.file.read()
        except Exception as problem:
            raise TypeError(
                f"a worker process cannot unpickle the function or sequence ({problem!r}); define "
                "what it lacks in a module that can be imported, or leave out processes=True"
            ) from problem
        run_on(self.cpus)  # By now the function's imports may have bound every worker to one core.
        # A fork, or a module that seeds as it is imported, leaves all workers with the same states.
        random.seed()
        np.random.seed()
        if torch := sys.modules.get("torch"):
            torch.default_generator.seed()
            torch.set_num_threads(1)
        return function

    def run(self, slot: Slot) -> tuple[float, int]:
        function, began = self.function, perf_counter()
        all_arguments = receive(slot.reader())
        with slot.writer() as out:
            for arguments in all_arguments:
                if not slot.is_wanted:
                    break
                try:
                    value = None if arguments is None else snapshot(function(*arguments))
                except BaseException as error:
                    write_error(error, out)
                else:
                    write_value(value, out)
            size = out.tell()
        # Workers are killed when they are no longer needed, which would lose what they had printed.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        return perf_counter() - began, size


_worker: Worker


def run_task(slot_number: int) -> tuple[float, int]:
    """Replace the arguments in a slot by their outcomes. Returns the seconds and bytes it took."""
    return _worker.run(Slot(_worker.mailbox, slot_number))
