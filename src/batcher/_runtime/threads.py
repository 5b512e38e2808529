"""Python threads that work ahead of a loop, in order: for users' functions and for readers."""

from __future__ import annotations

import atexit
import math
import os
import sys
import threading
import weakref
from _thread import start_new_thread
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, TypeVar

from batcher._runtime.cpus import allowed_cpus, run_on
from batcher._runtime.loop import Loop

T = TypeVar("T")
R = TypeVar("R")
S = TypeVar("S", bound=Sized)

# A waiting thread sees within this time that its loop was closed.
POLL_SECONDS = 0.05
# A thread that is stuck in a user's function for longer than this is left to end by itself.
JOIN_SECONDS = 0.25
MOST_THREADS = 256

_running: set[_Workers] = set()


class _Workers:
    """The threads of a pool and their queue of calls, which do not keep the pool alive.

    Ctrl-C can cut any Python code on the main thread short, clean-up included. So the threads
    also end when their pool is freed: `stop_sign` is then queued by a callback that is not Python.
    """

    def __init__(self, pool: ThreadPool) -> None:
        self.calls: SimpleQueue[Any] = SimpleQueue()
        self.stop_sign = weakref.ref(pool, self.calls.put)
        self.threads: list[threading.Thread] = []
        self.stopped = False

    def are_wanted(self) -> bool:
        return not self.stopped and self.stop_sign() is not None

    def start(self, count: int) -> None:
        """Start up to `count` threads.

        An interrupted `Thread.start` can strand its thread, so it is called from a temporary
        thread, where no signal handler runs.
        """
        started: SimpleQueue[None] = SimpleQueue()
        cpus = allowed_cpus()

        def start_each() -> None:
            try:
                run_on(cpus)
                # If a thread cannot start, the loop still works, only more slowly.
                with suppress(RuntimeError, MemoryError):
                    for _ in range(count):
                        thread = threading.Thread(target=self._work, name="batcher", daemon=True)
                        thread.start()
                        self.threads.append(thread)
            finally:
                started.put(None)

        with suppress(RuntimeError):
            # Where threads inherit a context, it holds the caller's filters for warnings.
            start_new_thread(copy_context().run, (start_each,))
            started.get()

    def _work(self) -> None:
        _running.add(self)
        while (call := self.calls.get()) is not self.stop_sign:
            if self.are_wanted():
                _call(*call)
            del call
        self.calls.put(self.stop_sign)  # The next thread needs the sign too.
        _running.discard(self)


class ThreadPool:
    """Daemon threads that make the calls they are given. With no threads, the caller makes them."""

    def __init__(self, loop: Loop, size: int) -> None:
        self.loop, self.workers = loop, _Workers(self)
        self.threads, self.calls = self.workers.threads, self.workers.calls
        if size:
            self.workers.start(min(size, MOST_THREADS))

    def submit(self, function: Callable[..., Any], *arguments: Any) -> SimpleQueue[Any]:
        outcome: SimpleQueue[Any] = SimpleQueue()
        if self.threads:
            self.calls.put((outcome, function, arguments))
        else:
            _call(outcome, function, arguments)
        return outcome

    def result(self, outcome: SimpleQueue[Any]) -> Any:
        """Wait for a call's value or raise its error, but give up if the loop is closed."""
        while True:
            try:
                value, error = outcome.get(timeout=POLL_SECONDS)
                break
            except Empty:
                pass
            self.loop.check_open()
            if self.workers.stopped:
                raise SystemExit  # The interpreter is exiting, and this ends a thread quietly.
        if error is None:
            return value
        try:
            raise error
        finally:
            del error  # This breaks the cycle between the error's traceback and this frame.

    def __enter__(self) -> ThreadPool:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self) -> None:
        if not self.workers.stopped:
            _stop([self.workers])


def _call(outcome: SimpleQueue[Any], function: Callable[..., Any], arguments: Any) -> None:
    try:
        outcome.put((function(*arguments), None))
    except BaseException as error:
        outcome.put((None, error))
        # An error that nobody takes would otherwise keep itself alive, through this frame.
        del outcome


def _stop(all_workers: list[_Workers]) -> None:
    for workers in all_workers:
        workers.stopped = True
        workers.calls.put(workers.stop_sign)
        _running.discard(workers)
    deadline = monotonic() + JOIN_SECONDS
    for thread in [thread for workers in all_workers for thread in workers.threads]:
        if thread is not threading.current_thread() and not sys.is_finalizing():
            thread.join(max(0, deadline - monotonic()))


# A daemon thread that is inside another library when Python ends can abort the process.
atexit.register(lambda: _stop(list(_running)))
os.register_at_fork(after_in_child=_running.clear)


def parallel_map(
    function: Callable[[T], R], items: Iterable[T], threads: int, loop: Loop, ahead: int = 0
) -> Iterator[R]:
    """`map`, on threads. An error, also from `items`, comes after the results before it.

    The threads are given a few calls each ahead of the caller, or `ahead` in all if that is more.
    """
    pending: deque[SimpleQueue[Any]] = deque()
    with ThreadPool(loop, threads) as pool, ExitStack() as at_exit:
        # An error from `items` refers to this frame, so leaving it in `pending` would make a cycle.
        at_exit.callback(pending.clear)
        remaining: Iterator[T] | None = iter(items)
        ahead = max(ahead, 4 * len(pool.threads)) if pool.threads else 0
        while remaining is not None or pending:
            while remaining is not None and len(pending) <= ahead:
                try:
                    pending.append(pool.submit(function, next(remaining)))
                except StopIteration:
                    remaining = None
                except Exception as error:
                    remaining = None
                    pending.append(SimpleQueue())
                    pending[-1].put((None, error))
            if pending:
                yield pool.result(pending.popleft())


def run_ahead(items: Iterable[S], count: int, loop: Loop) -> Iterator[S]:
    """Yield `items`, which a thread reads ahead while the waiting ones total under `count`.

    Each item counts as its length.
    """
    remaining = iter(items)
    ready: SimpleQueue[Any] = SimpleQueue()
    # The thread alone changes `made`, and the caller alone `taken`.
    made: float = 0
    taken = 0

    def make() -> S | None:
        nonlocal made
        # `made` stays infinite after the end or an error, so that nothing more is made.
        before, made = made, math.inf
        item = next(remaining, None)
        if item is not None:
            made = before + len(item)
        return item

    def top_up(workers: _Workers) -> None:
        while made < taken + count and workers.are_wanted():
            _call(ready, make, ())

    with ThreadPool(loop, min(count, 1)) as pool:
        if not pool.threads:
            yield from remaining
            return
        try:
            pool.submit(top_up, pool.workers)
            while (item := pool.result(ready)) is not None:
                taken += len(item)
                if pool.calls.empty():
                    pool.submit(top_up, pool.workers)
                yield item
        finally:
            # An error that was never taken holds the frames that hold this variable. Emptying the
            # variable breaks that cycle, so that the loop's data is freed at once.
            ready = SimpleQueue()
