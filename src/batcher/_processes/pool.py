"""The worker processes of one stage, and the order in which their outcomes come."""

from __future__ import annotations

import multiprocessing
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import contextmanager
from functools import cache, partial
from itertools import count, islice
from multiprocessing.util import Finalize
from typing import Any, NamedTuple

from batcher._processes import loky
from batcher._processes.function_file import FunctionFile
from batcher._processes.mailbox import SharedFile, Slot
from batcher._processes.outcomes import Outcome, read_outcome
from batcher._processes.pickling import OutboundPickler
from batcher._processes.worker import Worker, run_task
from batcher._runtime.loop import Loop
from batcher._runtime.runs import ErrorLast
from batcher._runtime.threads import POLL_SECONDS, ThreadPool

# A task costs the loop's process about a millisecond, so it should take far longer than that.
TASK_SECONDS = 0.06
TASK_BYTES = 8 << 20
MOST_CALLS_IN_TASK = 128  # Later rows may be far slower than those that were timed.
# The last tasks of a block shrink to this part of the usual size, so that all workers end together.
SMALLEST_PART = 8
# Each worker has this many tasks waiting, and more if those would not make two batches.
TASKS_AHEAD = 3
MOST_TASKS_AHEAD = 256
MOST_BYTES_AHEAD = 256 << 20  # The slots keep their memory for later tasks.

# Each worker has one CPU's worth of work, so threads of its own would only compete with the others.
THREAD_LIMITS = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"

# The arguments of one call. None stands for an element that needs no call.
Arguments = tuple[Any, ...] | None

_pools: weakref.WeakSet[ProcessPool] = weakref.WeakSet()


class Task(NamedTuple):
    future: Future[tuple[float, int]]
    slot: Slot
    calls: int


class ProcessPool:
    """`size` processes that each have a copy of `function`. They end when this object is freed."""

    def __init__(self, function: Callable[..., Any], size: int, loop: Loop) -> None:
        if multiprocessing.current_process().daemon:
            raise RuntimeError(
                "a daemonic process, such as a DataLoader's worker, cannot start workers of its "
                "own; leave out processes=True, or loop in the main process"
            )
        self.size, self._owner = size, os.getpid()
        self._mailbox, self._new_slots = SharedFile.nameless(), count()
        self._free_slots: list[int] = []
        self._calls_in_task, self._most_tasks = 1, 0  # These follow the cost of the last task.
        lifeline, self.held_end = _lifeline()
        worker = Worker(self._mailbox, lifeline, _file_of(function))
        self._executor = loky.ProcessPoolExecutor(
            size,
            initializer=worker.begin,
            env={name: os.environ.get(name, "1") for name in THREAD_LIMITS},
        )
        # This also runs before a process of multiprocessing's waits for its children to exit.
        kill_workers = partial(self._executor.shutdown, wait=False, kill_workers=True)
        self.stop = Finalize(self, kill_workers, exitpriority=100)
        _pools.add(self)
        # The first task starts the workers. On another thread, Ctrl-C cannot leave one half made.
        with self._stopped_by_faults(), ThreadPool(loop, 1) as threads:
            threads.result(threads.submit(_start_workers, self._executor))

    @property
    def is_usable(self) -> bool:
        """False once it is stopped, and in a fork of the process that it belongs to."""
        return self.stop.still_active() and self._owner == os.getpid()

    def map(
        self, calls: Iterable[Arguments], length: int, demand: int, loop: Loop
    ) -> Iterator[Outcome]:
        """The outcome of each call, in order. An error from `calls` comes after those before it.

        There are at most `length` calls, and the loop waits for `demand` outcomes at a time.
        """
        pending: deque[Task] = deque()
        try:
            with self._stopped_by_faults(), ErrorLast(self._tasks(calls, length)) as tasks:
                self._top_up(pending, tasks, demand)
                while pending:
                    self._wait_for(pending[0], loop)
                    self._top_up(pending, tasks, demand)
                    outcomes = pending[0].slot.reader()
                    for _ in range(pending[0].calls):
                        yield read_outcome(outcomes)
                    self._free_slots.append(pending.popleft().slot.number)
        finally:
            for task in pending if self.is_usable else ():
                task.slot.is_wanted = False
                task.future.add_done_callback(partial(_free, self._free_slots, task.slot.number))

    @contextmanager
    def _stopped_by_faults(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.stop()  # The function may be stuck, and loky may have been cut short anywhere.
            raise
        except (BrokenExecutor, loky.process_executor.ShutdownExecutorError) as error:
            self.stop()
            raise RuntimeError(
                "a worker process has died, as one does if it crashes or the system runs out of "
                "memory; try without processes=True to see a crash, or lower num_parallel_calls. "
                "The next loop starts new workers"
            ) from error

    def _tasks(self, calls: Iterable[Arguments], length: int) -> Iterator[Task]:
        with ErrorLast(calls) as remaining:
            while arguments := list(islice(remaining, self._task_size(length))):
                length -= len(arguments)
                yield from self._submit(arguments)

    def _task_size(self, calls_left: int) -> int:
        usual = self._calls_in_task
        return max(1, usual // SMALLEST_PART, min(usual, calls_left // self.size))

    def _top_up(self, pending: deque[Task], tasks: Iterator[Task], demand: int) -> None:
        for_demand = min(2 * demand // self._calls_in_task + 1, self._most_tasks)
        wanted = max(TASKS_AHEAD * self.size, for_demand)
        pending.extend(islice(tasks, max(0, wanted - len(pending))))

    def _submit(self, arguments: list[Arguments]) -> Iterator[Task]:
        """One task, or if an element cannot be pickled, one for each of those before it."""
        slot = Slot(self._mailbox, self._take_slot())
        try:
            with slot.writer() as out:
                OutboundPickler(out).send(arguments)
        except Exception as problem:
            self._free_slots.append(slot.number)
            if len(arguments) == 1:
                raise TypeError(
                    f"an element cannot be pickled for a worker process ({problem}); make it in "
                    "the function that runs there, or leave out processes=True"
                ) from problem
        else:
            slot.is_wanted = True
            yield Task(self._executor.submit(run_task, slot.number), slot, len(arguments))
            return
        for each in arguments:
            yield from self._submit([each])

    def _take_slot(self) -> int:
        try:
            return self._free_slots.pop()
        except IndexError:
            return next(self._new_slots)

    def _wait_for(self, task: Task, loop: Loop) -> None:
        """Wait until the outcomes of `task` are in its slot, and size later tasks by its cost."""
        while not (task.future.done() or wait([task.future], POLL_SECONDS).done):
            loop.check_open()
            # loky misses the death of a worker for as long as a child of that worker lives.
            for process in list(self._executor._processes.values()):
                if process.exitcode is not None:
                    raise BrokenExecutor(f"worker {process.pid} has exit code {process.exitcode}")
        seconds, size = task.future.result()
        fitting = int(task.calls / max(seconds / TASK_SECONDS, size / TASK_BYTES))
        self._calls_in_task = max(1, min(fitting, MOST_CALLS_IN_TASK))
        task_bytes = size * self._calls_in_task // task.calls
        self._most_tasks = min(MOST_TASKS_AHEAD, MOST_BYTES_AHEAD // max(1, task_bytes))


def _free(slots: list[int], number: int, _: object) -> None:
    slots.append(number)


def _lifeline() -> tuple[SharedFile, SharedFile]:
    """The ends of a pipe. Workers exit when the second is closed, as it is if its holder dies."""
    watched, held = os.pipe()
    return SharedFile(watched, "r"), SharedFile(held, "w")


def _file_of(function: Callable[..., Any]) -> FunctionFile:
    try:
        return FunctionFile(function)
    except Exception as problem:
        raise TypeError(
            f"the function or sequence cannot be pickled for worker processes ({problem}); have "
            "it open its files and connections at its first call, or leave out processes=True"
        ) from problem


def _start_workers(executor: Any) -> None:
    executor.submit(int)
    _stop_pools_at_exit()


@cache
def _stop_pools_at_exit() -> None:
    """loky waits for running calls at exit. This hook is added after its own, and so runs first."""
    threading._register_atexit(lambda: [pool.stop() for pool in list(_pools)])  # type: ignore


def _let_go_of_lifelines() -> None:
    for pool in _pools:
        pool.held_end.close()


os.register_at_fork(after_in_child=_let_go_of_lifelines)
