"""The table whose rows are read from a store in whole chunks, ahead of the loop."""

from __future__ import annotations

import weakref
from functools import partial
from operator import attrgetter

import numpy as np

from batcher._core import Order, Span
from batcher._runtime.loop import Loop
from batcher._runtime.threads import ThreadPool
from batcher._tables import chunk_cache
from batcher._tables.chunk_cache import ChunkCache, ChunkRead
from batcher._tables.concatenated import sort_by_part
from batcher._tables.fetched import Fetched
from batcher._tables.joining import join
from batcher._tables.store import Access, Store
from batcher._tables.table import Block, Reach, Table

# Rows in their stored order are read ahead by this many times the chunks that are read at once, or
# by this many bytes if that is less, but by at least two chunks.
READS_AHEAD, AHEAD_BYTES = 8, 64 << 20
# Blocks that are far smaller than chunks could each hold one. They get at most this many bytes.
MOST_BYTES_AROUND_BLOCKS = 2 << 30


def rows_of_store(store: Store, access: Access, loop: Loop) -> Table:
    cache = ChunkCache.of(loop)
    return cache.table((store, access), partial(StoreRows, store, access, cache))


def _rows_ahead(store: Store, access: Access) -> int:
    """How far ahead to look, in the rows of all ranks."""
    cuts, chunk_bytes = store.chunking
    if access.is_scattered:  # So a store that fits in the cache is read once.
        return chunk_cache.SPARE_BYTES // store.chunking.row_bytes
    at_once = store.threads * store.chunks_per_call
    chunks = min(READS_AHEAD * at_once, AHEAD_BYTES // max(1, chunk_bytes))
    return access.open_rows or max(2, chunks) * cuts.largest


class StoreRows(Fetched):
    """The rows of `store`, in one loop."""

    reach: Reach

    def __init__(self, store: Store, access: Access, cache: ChunkCache) -> None:
        store = store.for_blocks(access.block_rows) if access.block_rows else store
        (cuts, chunk_bytes), row_bytes = store.chunking, store.chunking.row_bytes
        self.store, self.threads = store, store.threads if access.uses_threads else 0
        self.numbers, self.typical_bytes = Span(range(cuts.length)), row_bytes
        rows_ahead = _rows_ahead(store, access) // access.ranks
        self.reach = Reach(max(1, rows_ahead), weakref.ref(cache))
        # There must be room for the open rows and the next ones, and for the chunks at their edges.
        around_blocks = min(2 * access.open_blocks * chunk_bytes, MOST_BYTES_AROUND_BLOCKS)
        cache.room += 2 * access.open_rows * row_bytes + max(2 * chunk_bytes, around_blocks)

    def expect(self, rows: Order) -> object:
        cache = self.reach.cache()
        numbers, _ = self.store.chunking.cuts.locate(rows)
        return cache and cache.hold(self.store, numbers, cache.pool(self.threads))

    def fetch(self, rows: Order, threads: int) -> Block:
        """The rows where they lie in their chunks, if those all fit in the cache."""
        cache = self.reach.cache()
        assert cache is not None, "a block has outlived its loop"
        numbers, positions = self.store.chunking.cuts.locate(rows)
        pool = cache.pool(self.threads)
        held = cache.hold(self.store, numbers, pool)
        if len(held) < len(numbers):
            block = self._copied(numbers, positions, held, pool)
        else:
            # Waiting first for the one that was asked for last spares a wake-up for each other.
            max(held.values(), key=attrgetter("serial_number")).result()
            chunks = [held[number].result() for number in numbers]
            block = Block(self.store.table(numbers, chunks), positions)
        self.store.check(n for n in numbers if n not in held or not held[n].is_checked)
        for read in held.values():
            read.is_checked = True
        return block

    def _copied(
        self, numbers: list[int], positions: Order, held: dict[int, ChunkRead], pool: ThreadPool
    ) -> Block:
        """Copy the rows out of one chunk after another, so that few are in memory at once."""
        sizes = np.array([len(self.store.chunking.cuts.part(number)) for number in numbers])
        parts, _, back = sort_by_part(positions, np.cumsum(sizes) - sizes)
        wanted = {numbers[at]: rows for at, rows in parts.items()}

        def copy_rows(number: int) -> Block:
            chunk = held[number].result() if number in held else self.store.read(number)
            return Block(self.store.table([number], [chunk]), wanted[number]).compacted()

        outcomes = {
            number: pool.submit(copy_rows, number) for number in numbers if number not in held
        }
        copies = [copy_rows(n) if n in held else pool.result(outcomes[n]) for n in wanted]
        return join(copies).pick(back)
