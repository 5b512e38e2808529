"""Random nests of `select`, `concatenate`, `zip` and `mix`, against a plain-Python model.

Each row has a number, which is all that the model knows of it, and a payload that follows from that
number. So a row whose columns came from different places would show.
"""

import itertools
import pickle
import random
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from model import Model
from resuming import loaded, saved, saved_after
from scipy import sparse

import batcher
from batcher import Dataset, FixedLenFeature, Ragged, VarLenFeature

PAYLOADS = {
    "dense": lambda n: np.array([n, -n, n * n]),
    "ragged": lambda n: np.arange(n % 4) + n + 1,
    "text": lambda n: f"row {n}",
    "sparse": lambda n: np.eye(1, 5, n % 5)[0] * n,
}
STORES = {
    "dense": [
        "array",
        "reversed keys",
        "fortran",
        "cast",
        "tfrecord",
        "tfrecord stream",
        "generator",
    ],
    "ragged": ["array", "reversed keys", "tfrecord", "parquet stream", "file queue", "generator"],
    "text": ["array", "reversed keys", "parquet stream", "generator"],
    "sparse": ["array", "reversed keys"],
}
NESTS = [
    pytest.param((family, seed), marks=pytest.mark.thorough if seed >= 4 else ())
    for family in PAYLOADS
    for seed in range(24)
]
pytestmark = pytest.mark.filterwarnings("ignore:skip after shuffle")


def generate(family, numbers):
    return ({"n": np.int64(n), "payload": PAYLOADS[family](n)} for n in numbers)


def source(family, store, numbers, folder):
    """A dataset of the rows `numbers`, and whether it is indexed."""
    rows = list(map(PAYLOADS[family], numbers))
    as_column = {"dense": np.array, "ragged": Ragged.from_rows, "text": list}
    payload = as_column.get(family, lambda rows: sparse.csr_array(np.array(rows)))(rows)
    data, path = {"n": np.array(numbers), "payload": payload}, folder / f"{numbers[0]}"
    if store == "generator":
        return Dataset.from_generator(partial(generate, family, numbers)), False
    if store.startswith("tfrecord"):
        if not path.exists():
            batcher.write_tfrecord(path, data)
        feature = FixedLenFeature([3], "int64") if family == "dense" else VarLenFeature("int64")
        features, stream = (
            {"n": FixedLenFeature([], "int64"), "payload": feature},
            "stream" in store,
        )
        return batcher.read_tfrecord(path, features, stream=stream), not stream
    if store in ("parquet stream", "file queue"):
        if not path.exists():
            pq.write_table(pa.table({"n": list(numbers), "payload": rows}), path)
        files = Dataset.list_files(path) if store == "file queue" else path
        return batcher.read_parquet(files, stream=True), False
    if store == "cast":
        halves = data | {"payload": payload.astype("int32")}
        return Dataset.from_tensor_slices(halves).cast("int64", column="payload"), True
    if store == "fortran":
        data = {"n": numbers, "payload": np.asfortranarray(payload)}
    keys = reversed(data) if store == "reversed keys" else data
    return Dataset.from_tensor_slices({key: data[key] for key in keys}), True


def same(*element):
    return element if len(element) > 1 else element[0]


def keeps_most(first, *_):
    while isinstance(first, tuple):
        first = first[0]
    return (first["n"] if isinstance(first, dict) else first) % 5 != 0


class Nest:
    """One random dataset of rows, with its model. The same arguments give the same nest."""

    def __init__(self, family, seed, folder):
        self.family, self.folder, self.random = family, folder, random.Random(f"{family} {seed}")
        self.first_numbers = itertools.count(1, 20)
        self.uses_functions = seed % 3 == 0
        self.only_indexed = seed % 3 == 1
        self.rows, self.model, self.indexed, _ = self.node(3, self.random.choice([1, 1, 2]))

    def node(self, depth, width):
        """A dataset whose rows are tuples of `width`, its model, if it is indexed and reorders."""
        choices = ["concatenate", "mix"] * (depth > 0) + ["zip" if width > 1 else "source"] * (
            depth < 3
        )
        node = getattr(self, self.random.choice(choices))(max(0, depth - 1), width)
        for _ in range(self.random.randrange(3)):
            node = self.stage(*node)
        return node

    def source(self, depth, width):
        first = next(self.first_numbers)
        numbers = range(first, first + self.random.randint(4, 9))
        stores = [
            store
            for store in STORES[self.family]
            if (self.uses_functions or store != "generator")
            and not (self.only_indexed and store.endswith(("stream", "queue")))
        ]
        rows, indexed = source(self.family, self.random.choice(stores), numbers, self.folder)
        return rows, Model(lambda epoch: iter(numbers)), indexed, False

    def inputs(self, count, depth, width):
        nodes = [self.node(depth, width) for _ in range(count)]
        if self.random.random() < 0.15:
            nodes[-1] = nodes[0]
        rows, models, indexed, reorders = map(list, zip(*nodes, strict=True))
        return rows, models, all(indexed), any(reorders)

    def concatenate(self, depth, width):
        rows, models, *facts = self.inputs(self.random.randint(1, 3), depth, width)
        return Dataset.concatenate(*rows), Model.concatenate(*models), *facts

    def zip(self, depth, width):
        rows, models, indexed, reorders = self.inputs(width, depth, 1)
        if not self.only_indexed and self.random.random() < 0.3:
            rows[1], models[1], indexed = rows[1].repeat(), models[1].repeat(), False
        return Dataset.zip(*rows, strict=False), Model.zip(*models), indexed, reorders

    def mix(self, depth, width):
        rows, models, indexed, reorders = self.inputs(self.random.randint(2, 3), depth, width)
        weights = [self.random.randint(1, 7) for _ in rows]
        if indexed and self.random.random() < 0.4:
            weights = None
        if self.only_indexed or weights is None or self.random.random() < 0.5:
            return Dataset.mix(rows, weights), Model.mix(models, weights), indexed, reorders
        count = self.random.randint(10, 30)
        mixes = [
            kind.mix([each.repeat() for each in inputs], weights).take(count)
            for kind, inputs in [(Dataset, rows), (Model, models)]
        ]
        return *mixes, False, reorders

    def stage(self, rows, model, indexed, reorders):
        r = self.random
        calls = [("skip", 1), ("shard", 1, 0), ("take", 25)]
        if indexed and len(rows):
            calls += [("shuffle", None, r.randrange(3))] * 3
            if not reorders:
                calls += [("select", [r.randrange(-len(rows), len(rows)) for _ in range(7)])] * 2
        if not self.only_indexed:
            calls += [("repeat", 2), ("shuffle", 4, 1), ("filter", keeps_most), ("prefetch", 2)]
        if self.uses_functions:
            calls += [("map", same, r.choice([None, 2]))] * 2
        name, *arguments = r.choice(calls)
        model = model if name == "map" else getattr(model, name)(*arguments)
        streams = name in ("repeat", "filter", "prefetch") or (name == "shuffle" and arguments[0])
        rows = getattr(rows, name)(*arguments)
        return rows, model, indexed and not streams, reorders or name == "shuffle"

    def batched(self, size, **options):
        # Ragged rows that a function has made can only be padded.
        pads = self.family == "ragged" and self.uses_functions
        return (self.rows.padded_batch if pads else self.rows.batch)(size, **options)

    def numbers(self, row):
        """The number in each part of a row, once its payload has been checked."""
        if isinstance(row, tuple):
            return tuple(map(self.numbers, row))
        payload = row["payload"].toarray()[0] if self.family == "sparse" else row["payload"]
        payload = np.trim_zeros(payload, "b") if self.family == "ragged" else payload
        assert np.array_equal(payload, PAYLOADS[self.family](row["n"]))
        return int(row["n"])

    def numbers_in(self, batch):
        if isinstance(batch, tuple):
            return list(zip(*map(self.numbers_in, batch), strict=True))
        payload = batch["payload"]
        rows = (
            payload[[at]] if self.family == "sparse" else payload[at] for at in itertools.count()
        )
        return [
            self.numbers({"n": n, "payload": row}) for n, row in zip(batch["n"], rows, strict=False)
        ]

    def loop(self, batches):
        return [row for batch in batches for row in self.numbers_in(batch)]


@pytest.fixture(params=NESTS, ids=lambda nest: "{}-{}".format(*nest))
def build(request, tmp_path):
    return partial(Nest, *request.param, tmp_path)


def test_rows_batches_counts_and_copies_are_those_of_the_model(build):
    nest = build()
    for number in range(2):
        expected = nest.model.loop(number)
        assert nest.rows.count() == len(expected)
        assert list(map(nest.numbers, nest.rows)) == expected
    if nest.indexed:
        assert len(nest.rows) == len(expected)

    nest = build()
    batches = nest.batched(4).repeat(2)
    twin = pickle.loads(pickle.dumps(batches))
    assert repr(twin) == repr(batches)
    assert batches.count() == sum(-(-len(nest.model.loop(n)) // 4) for n in range(2))
    assert nest.loop(batches) == nest.loop(twin) == nest.model.loop(0) + nest.model.loop(1)


def test_a_loop_resumes_at_every_step(build):
    nest = build()
    batches, expected = nest.batched(3), nest.model.loop(1)
    batches.set_epoch(batches.state_dict()["next"] + nest.model.span)
    states = [saved(batches), *(saved(batches) for _ in batches)]
    resumed = build().batched(3)
    for step, state in enumerate(states):
        assert nest.loop(loaded(state, resumed)) == expected[3 * step :]
    assert nest.loop(resumed) == nest.model.loop(2)


def test_a_state_loads_on_another_world_size_and_again_from_there(build):
    def batches(size, **options):
        nest = build()
        nest.rows = nest.rows.repeat(3)
        return nest.batched(size, **options)

    nest = build()
    expected = nest.model.repeat(3).loop()
    steps = int(len(expected) >= 12)
    state = saved_after(2 * steps, batches(4, pad_remainder=True).distribute(1, 2))
    state = saved_after(steps, loaded(state, batches(3)))
    ranks = [loaded(state, batches(15, drop_remainder=True).distribute(at, 3)) for at in range(3)]
    rest = expected[11 * steps :]
    in_step = itertools.chain.from_iterable(zip(*ranks, strict=True))
    assert nest.loop(in_step) == rest[: len(rest) // 15 * 15]
