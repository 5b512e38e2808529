"""What a chain of stages means, in plain Python. Rows are ints and batches are lists.

A model has the same methods as a Dataset, so one chain can be applied to both.
To model another stage, add a method that says what one pass of it yields.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from reference_order import derive_key, draws, mix_turns, permutation, shuffle_buffer, split

ENDLESS_PASSES = 2**32


@dataclass(frozen=True)
class Model:
    elements: Callable[[int], Iterator]  # one pass, from the epoch that it starts at
    span: int = 1  # how many epochs one pass claims
    kinds: tuple[str, ...] = ()  # the random stages so far, which go into the next one's key

    @classmethod
    def range(cls, count):
        return cls(lambda epoch: iter(range(count)))

    def loop(self, number=0):
        return list(self.elements(number * self.span))

    def then(self, transform):
        return replace(self, elements=lambda epoch: transform(self.elements(epoch)))

    def take(self, count):
        return self.then(lambda items: itertools.islice(items, None if count == -1 else count))

    def skip(self, count):
        if count == -1:
            return self.take(0)
        return self.then(lambda items: itertools.islice(items, count, None))

    def shard(self, num_shards, index):
        return self.then(lambda items: itertools.islice(items, index, None, num_shards))

    def batch(self, batch_size, drop_remainder=False, *, num_threads=None):
        def batches(items):
            while batch := list(itertools.islice(items, batch_size)):
                if len(batch) == batch_size or not drop_remainder:
                    yield batch

        return self.then(batches)

    def distribute(self, rank, world_size):
        return self.then(
            lambda batches: (np.array_split(each, world_size)[rank].tolist() for each in batches)
        )

    def unbatch(self):
        return self.then(itertools.chain.from_iterable)

    def map(self, fn, num_parallel_calls=None):
        return self.then(lambda items: (fn(item).tolist() for item in items))

    def filter(self, fn):
        return self.then(lambda items: filter(fn, items))

    def prefetch(self, buffer_size):
        return self

    def cache(self):
        items = self.loop()
        return Model(lambda epoch: iter(items))

    def repeat(self, count=None):
        def passes(epoch):
            patience = 1000 if self.kinds and self.span < ENDLESS_PASSES else 1
            empty_passes = 0
            for number in itertools.count() if count is None else range(count):
                empty_passes += 1
                for item in self.elements(epoch + number * self.span):
                    empty_passes = 0
                    yield item
                if empty_passes == patience and count is None:
                    return

        span = self.span * (ENDLESS_PASSES if count is None else count)
        return replace(self, elements=passes, span=span)

    def shuffle(self, buffer_size, seed, reshuffle_each_iteration=True):
        def shuffled(epoch):
            ordinal = self.kinds.count("shuffle")
            key = derive_key("shuffle", ordinal, seed, epoch if reshuffle_each_iteration else 0)
            if buffer_size is not None:
                return shuffle_buffer(self.elements(epoch), buffer_size, key)
            items = list(self.elements(epoch))
            row_at = permutation(len(items), key)
            return (items[row_at(position)] for position in range(len(items)))

        return replace(self, elements=shuffled, kinds=(*self.kinds, "shuffle"))

    def sample(self, num_samples=None, *, weights=None, seed):
        def drawn(epoch):
            items = list(self.elements(epoch))
            key = derive_key("sample", self.kinds.count("sample"), seed, epoch)
            row_at = draws(len(items), key, weights)
            count = len(items) if num_samples is None else num_samples
            return (items[row_at(position)] for position in range(count))

        return replace(self, elements=drawn, kinds=(*self.kinds, "sample"))

    def split(self, sizes, *, seed=0):
        items, kinds = self.loop(), (*self.kinds, "split")
        return tuple(
            replace(self.then(lambda _, rows=rows: (items[row] for row in rows)), kinds=kinds)
            for rows in split(sizes, seed, self.kinds.count("split"))
        )

    def select(self, rows):
        def selected(items):
            items = list(items)
            return (items[row] for row in rows)

        return self.then(selected)

    @staticmethod
    def combine(models, combination):
        """Pass n of the result is made of loop n of each input."""

        def elements(epoch):
            return combination(*(each.elements(epoch * each.span) for each in models))

        return Model(elements, 1, tuple(kind for each in models for kind in each.kinds))

    def concatenate(*models):
        return Model.combine(models, itertools.chain)

    def zip(*models, strict=True):
        return Model.combine(models, zip)

    def mix(models, weights=None):
        weights = weights or [len(each) for each in models]
        if not any(weights):
            return Model.concatenate(*models)

        def mixed(*inputs):
            for turn in mix_turns([each for each in weights if each]):
                if not (taken := list(itertools.islice(inputs[turn], 1))):
                    return
                yield from taken

        return Model.combine(list(itertools.compress(models, weights)), mixed)

    def __len__(self):
        return len(self.loop())
