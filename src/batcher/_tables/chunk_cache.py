"""The chunks that one loop has in memory or is reading.

Nothing is ever evicted. A chunk stays for as long as something has a *hold* on it, and the cache
only finds the chunks that are held. A table takes holds for the rows that will soon be due, so a
chunk is read ahead of its first row and is freed after its last.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from copy import copy
from itertools import count
from queue import SimpleQueue
from threading import Lock
from typing import Any

from batcher._runtime.loop import Loop
from batcher._runtime.runs import in_lists
from batcher._runtime.threads import ThreadPool
from batcher._tables.store import Store
from batcher._tables.table import Table
from batcher.errors import DataError

# A loop may hold this many bytes, besides what its shuffles have open.
SPARE_BYTES = 256 << 20

_serial_numbers = count()


class ChunkRead:
    """A chunk that has been asked for. To refer to this is to hold the chunk."""

    def __init__(self, store: Store, number: int, pool: ThreadPool) -> None:
        self.store, self.number = store, number
        self.size = len(store.chunking.cuts.part(number)) * store.chunking.row_bytes
        self.serial_number = next(_serial_numbers)
        self.is_checked = False
        self.outcome: SimpleQueue[Any] | None = SimpleQueue() if pool.threads else None
        self._pool, self._lock = pool, Lock()
        self._found: Any = None

    def result(self) -> Any:
        with self._lock:
            if self.outcome is not None:
                self._found, self.outcome = self._pool.result(self.outcome), None
            if self._found is None:  # No thread has read it.
                self._found = self.store.read(self.number)
        if isinstance(self._found, DataError):
            # The kept error must not get a traceback whose frames hold this chunk.
            raise copy(self._found) from self._found.__cause__
        return self._found


def _read_those_held(store: Store, reads: list[weakref.ref[ChunkRead]]) -> None:
    """After any failure but a `DataError`, whoever needs a chunk reads it, and so meets that."""
    outcomes: dict[int, Any] = {
        read.number: read.outcome for read in (each() for each in reads) if read
    }
    found = [None] * len(outcomes)
    try:
        found = store.read_several(list(outcomes))
    finally:
        for outcome, chunk in zip(outcomes.values(), found, strict=True):
            outcome.put((chunk, None))


class ChunkCache:
    """`room` bounds the bytes that are held. A chunk that does not fit is read and let go."""

    def __init__(self, loop: Loop) -> None:
        self.room = SPARE_BYTES
        self.rows_used = 0
        self._loop: Any = weakref.proxy(loop)
        self._lock = Lock()
        self._tables: dict[Hashable, Table] = {}
        self._pools: dict[int, ThreadPool] = {}
        self._held: weakref.WeakValueDictionary[tuple[Store, int], ChunkRead]
        self._held = weakref.WeakValueDictionary()
        self._recent: deque[tuple[object, float]] = deque()
        self._recent_reaches = 0.0

    @staticmethod
    def of(loop: Loop) -> ChunkCache:
        cache: ChunkCache = loop.chunk_cache or ChunkCache(loop)
        loop.chunk_cache = cache
        return cache

    def table(self, key: Hashable, make: Callable[[], Table]) -> Table:
        """The same table in every pass, so that its blocks are joined by their numbers alone."""
        if key not in self._tables:
            self._tables[key] = make()
            self._tables[key].stored = True
        return self._tables[key]

    def pool(self, threads: int) -> ThreadPool:
        """Stores share their threads, so those that must be read by one never overlap."""
        with self._lock:
            if threads not in self._pools:
                self._pools[threads] = ThreadPool(self._loop, threads)
            return self._pools[threads]

    def hold(self, store: Store, numbers: Iterable[int], pool: ThreadPool) -> dict[int, ChunkRead]:
        """Those of the chunks that are held already or that fit, which `pool` starts to read."""
        reads, new, room = {}, [], None
        with self._lock:
            for number in numbers:
                read = self._held.get((store, number))
                if read is None and room is None:
                    room = self.room - sum(each.size for each in self._held.values())
                if read is None and room is not None and room > 0:
                    read = self._held[store, number] = ChunkRead(store, number, pool)
                    room -= read.size
                    new.append(weakref.ref(read))
                if read is not None:
                    reads[number] = read
            for some in in_lists(new if pool.threads else (), store.chunks_per_call):
                pool.submit(_read_those_held, store, some)
        return reads

    def keep(self, hold: object, share_of_reach: float) -> None:
        """Keep the latest holds, up to one reach of rows, for rows whose turn is not known yet.

        That is how chunks outlast a block, as they must under `mix` or for a last batch.
        """
        with self._lock:
            self._recent.append((hold, share_of_reach))
            self._recent_reaches += share_of_reach
            while len(self._recent) > 2 and self._recent_reaches > 1:
                self._recent_reaches -= self._recent.popleft()[1]

    def __del__(self) -> None:
        for pool in self._pools.values():
            pool.stop()
