"""Python threads that work ahead of a loop, in order: for users' functions and for readers."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, TypeVar

from batcher.loop import Loop

T = TypeVar("T")
R = TypeVar("R")

POLL_SECONDS = 0.05  # how soon a waiting thread sees that its loop was closed
JOIN_SECONDS = 0.25  # a thread that is stuck in a user's function is left to end by itself
MOST_THREADS = 256

_END = object()
_running: set[Crew] = set()


class Crew:
    """Daemon threads that make the calls they are given. With no threads, the caller does."""

    def __init__(self, loop: Loop, size: int) -> None:
        self.loop, self.stopped = loop, False
        self.calls: SimpleQueue[Any] = SimpleQueue()
        self.threads: list[threading.Thread] = []
        _running.add(self)
        try:
            for _ in range(min(size, MOST_THREADS)):
                thread = threading.Thread(target=self._work, name="batcher", daemon=True)
                thread.start()
                self.threads.append(thread)
        except RuntimeError:  # the system has no more threads to give, so the loop is slower
            pass
        except BaseException:
            self.stop()
            raise

    def submit(self, function: Callable[..., Any], *arguments: Any) -> SimpleQueue[Any]:
        outcome: SimpleQueue[Any] = SimpleQueue()
        if self.threads:
            self.calls.put((outcome, function, arguments))
        else:
            _call(outcome, function, arguments)
        return outcome

    def result(self, outcome: SimpleQueue[Any]) -> Any:
        while True:
            try:
                value, error = outcome.get(timeout=POLL_SECONDS)
                break
            except Empty:
                pass
            self.loop.check_open()
            if self.stopped:
                raise SystemExit  # the interpreter is exiting, and this ends a thread quietly
        if error is None:
            return value
        try:
            raise error
        finally:
            del error  # or its traceback and this frame would hold each other

    def _work(self) -> None:
        while (call := self.calls.get()) is not None:
            if not self.stopped:
                _call(*call)
            del call

    def stop(self) -> None:
        _stop([self])

    def __enter__(self) -> Crew:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.stopped:
            self.stop()


def _call(outcome: SimpleQueue[Any], function: Callable[..., Any], arguments: Any) -> None:
    try:
        outcome.put((function(*arguments), None))
    except BaseException as error:
        outcome.put((None, error))
        del outcome  # or an error that nobody takes would hold itself, through this frame


def _stop(crews: list[Crew]) -> None:
    for crew in crews:
        crew.stopped = True
        _running.discard(crew)
        for _ in crew.threads:
            crew.calls.put(None)
    deadline = monotonic() + JOIN_SECONDS
    for thread in [thread for crew in crews for thread in crew.threads]:
        if thread is not threading.current_thread() and not sys.is_finalizing():
            thread.join(max(0, deadline - monotonic()))


# A daemon thread that is inside another library when Python ends can abort the process.
atexit.register(lambda: _stop(list(_running)))
os.register_at_fork(after_in_child=_running.clear)


def parallel_map(
    function: Callable[[T], R], items: Iterable[T], threads: int, loop: Loop
) -> Iterator[R]:
    """`map`, on threads. An error, also from `items`, comes after the results before it."""
    pending: deque[SimpleQueue[Any]] = deque()
    with Crew(loop, threads) as crew, ExitStack() as at_exit:
        at_exit.callback(pending.clear)  # an error from `items` refers to this frame
        remaining: Iterator[T] | None = iter(items)
        while remaining is not None or pending:
            while remaining is not None and len(pending) <= 4 * len(crew.threads):
                try:
                    pending.append(crew.submit(function, next(remaining)))
                except StopIteration:
                    remaining = None
                except Exception as error:
                    remaining = None
                    pending.append(SimpleQueue())
                    pending[-1].put((None, error))
            if pending:
                yield crew.result(pending.popleft())


def run_ahead(items: Iterable[T], count: int, loop: Loop) -> Iterator[T]:
    """`items`, which a thread takes up to `count` ahead."""
    remaining = iter(items)
    with Crew(loop, min(count, 1)) as crew:
        pending = deque(
            crew.submit(next, remaining, _END) for _ in range(count * len(crew.threads))
        )
        while True:
            if not pending:
                pending.append(crew.submit(next, remaining, _END))
            item = crew.result(pending.popleft())
            if item is _END:
                return
            if crew.threads:
                pending.append(crew.submit(next, remaining, _END))
            yield item
