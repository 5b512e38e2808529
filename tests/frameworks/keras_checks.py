"""The rule of `matrix.py` under Keras, on the backend that KERAS_BACKEND names."""

import contextlib
import itertools
import json
import threading
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from helpers import run_python
from keras import ops
from matrix import FINITE_KINDS, KINDS, ROWS, flat, loader_of, plain_loops
from scipy import sparse

from batcher import Batcher, Dataset, Ragged

# Keras's own conversions of tensors use a protocol that numpy has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

BACKEND = keras.backend.backend()
LABELS = np.arange(1, 23, dtype="float32")[:, None]
DATA = -LABELS, LABELS


class Log(keras.metrics.Metric):
    """Every label that the model is given, with its weight, from inside the compiled step."""

    def __init__(self):
        super().__init__()
        self.entries = self.add_variable((200, 2), "zeros")
        self.count = self.add_variable((), "zeros", dtype="int32")

    def update_state(self, y_true, y_pred, sample_weight=None):
        weights = ops.ones_like(y_true) if sample_weight is None else sample_weight
        entries = ops.concatenate([y_true, ops.cast(ops.reshape(weights, (-1, 1)), "float32")], 1)
        places = self.count.value + ops.cumsum(ops.ones_like(y_true, "int32"), axis=0) - 1
        self.entries.assign(ops.scatter_update(self.entries.value, places, entries))
        self.count.assign_add(ops.shape(y_true)[0])

    def reset_state(self):
        """The log goes on across epochs."""

    def result(self):
        return self.count.value

    def read(self):
        labels, weights = self.entries.numpy()[: self.count.numpy()].T
        return labels.tolist(), weights.tolist()

    def take(self):
        """The labels so far, which are then forgotten."""
        labels, _ = self.read()
        self.count.assign(0)
        return labels


@pytest.fixture
def log():
    return Log()


def model_of(log, *layers, **options):
    """Predicts the sum of what `layers` give."""
    model = keras.Sequential([*layers, keras.layers.Dense(1, kernel_initializer="ones")])
    model.compile(keras.optimizers.SGD(0.0), loss="mse", weighted_metrics=[log], **options)
    return model


@pytest.fixture
def model(log):
    return model_of(log, keras.Input((1,)))


def shuffled(seed=0, **options):
    return Batcher(DATA, 4, shuffle=True, seed=seed, **options)


def unknown_length():
    return Dataset.from_generator(lambda: zip(*DATA, strict=True)).shuffle(5, seed=0).batch(4)


def labels_of(*loops):
    return [label for loop in loops for _, y in loop for label in y.ravel().tolist()]


@pytest.mark.parametrize("build", [shuffled, unknown_length])
def test_each_keras_epoch_is_one_plain_loop(model, log, build):
    model.fit(build().as_keras(), epochs=3, verbose=0)
    labels, _ = log.read()
    assert labels == labels_of(*[build()] * 3)
    epochs = np.reshape(labels, (3, -1))
    assert (np.sort(epochs) == LABELS.T).all()
    assert len(np.unique(epochs, axis=0)) == 3


def test_a_second_fit_goes_on_with_the_next_epoch(model, log):
    feed = shuffled().as_keras()
    for _ in range(2):
        model.fit(feed, epochs=2, verbose=0)
    assert log.read()[0] == labels_of(*[shuffled()] * 4)


def test_a_mask_is_the_sample_weight(model, log):
    model.fit(shuffled(pad_last=True).as_keras(), verbose=0)
    assert log.read() == ([*labels_of(shuffled()), 0, 0], [1] * len(LABELS) + [0, 0])


@pytest.mark.parametrize("build", [lambda: shuffled(seed=1), unknown_length])
def test_validation_data_is_read_whole_after_each_epoch(model, log, build):
    model.fit(shuffled().as_keras(), validation_data=build().as_keras(), epochs=2, verbose=0)
    assert log.read()[0] == labels_of(*[shuffled(), build()] * 2)


def test_steps_per_epoch_go_on_through_an_endless_dataset(model, log):
    endless = shuffled(epochs=None).as_keras()
    model.fit(endless, epochs=3, steps_per_epoch=5, shuffle=False, verbose=0)
    assert log.read()[0] == labels_of(itertools.islice(shuffled(epochs=None), 15))


def test_evaluate_sees_each_row_once(model, log):
    model.evaluate(Batcher(DATA, 4).as_keras(), verbose=0)
    assert log.read()[0] == LABELS.ravel().tolist()


@pytest.mark.parametrize("data", [DATA, DATA[0]], ids=["with labels", "alone"])
@pytest.mark.parametrize("pad_last", [False, True])
def test_predict_keeps_the_input_order(model, data, pad_last):
    predictions = model.predict(Batcher(data, 4, pad_last=pad_last).as_keras(), verbose=0)
    np.testing.assert_array_equal(predictions, np.pad(DATA[0], [(0, 2 * pad_last), (0, 0)]))


def test_sharding_by_keras_is_refused(monkeypatch):
    two_processes = SimpleNamespace(auto_shard_dataset=True, num_data_shards=2)
    assert hasattr(keras.distribution.DataParallel, "num_data_shards")
    monkeypatch.setattr(keras.distribution, "distribution", lambda: two_processes)
    with pytest.raises(ValueError, match="auto_shard_dataset=False"):
        shuffled().as_keras()
    two_processes.auto_shard_dataset = False
    assert len(shuffled().as_keras()) == 6


def pairs_of(kind, folder, **options):
    """Each row's input and label are its number."""
    numbers = loader_of(kind, folder, **options)
    return numbers.map(lambda batch: (batch.astype("float32")[:, None],) * 2)


def hooks(**functions):
    callback = keras.callbacks.Callback()
    vars(callback).update(functions)
    return [callback]


class Saving(keras.callbacks.Callback):
    """Saves in every hook, with the rows trained on and the epoch to resume in."""

    def __init__(self, loader, log):
        super().__init__()
        self.loader, self.log, self.saved, self.epoch_ends = loader, log, [], []

    def save(self, *_, **__):
        self.model.get_weights()  # which on JAX brings the log up to date
        self.saved.append((json.dumps(self.loader.state_dict()), len(self.log.read()[0])))

    on_epoch_begin = on_train_batch_begin = on_train_batch_end = save

    def on_epoch_end(self, epoch, logs=None):
        self.save()
        self.epoch_ends.append(self.saved[-1][1])


@pytest.mark.filterwarnings("ignore:Your input ran out")  # as Keras says of a last short group
@pytest.mark.parametrize("group", [1, 3], ids="steps_per_execution={}".format)
@pytest.mark.parametrize(
    ("kind", "steps"), [*itertools.product(FINITE_KINDS, [None, 3]), ("endless", 3), ("plain", 4)]
)
def test_fit_resumes_from_a_state_saved_in_any_hook(kind, steps, group, log, tmp_path):
    model = model_of(log, keras.Input((1,)), steps_per_execution=group)
    options = {"epochs": 3, "steps_per_epoch": steps, "shuffle": False, "verbose": 0}
    loader = pairs_of(kind, tmp_path)
    saving = Saving(loader, log)
    model.fit(loader.as_keras(), callbacks=[saving], **options)
    unbroken, numbers = log.take(), loader_of(kind, tmp_path)
    steps = steps and -(-steps // group) * group
    if kind == "endless":
        assert unbroken == flat(plain_loops(numbers, 1, 9))
    else:
        assert unbroken == flat(flat(plain_loops(numbers, 1, steps) for _ in range(3)))

    for state, rows in dict(saving.saved).items():
        again = pairs_of(kind, tmp_path)
        again.load_state_dict(json.loads(state))
        epoch = sum(end <= rows for end in saving.epoch_ends)
        if epoch < 3:
            model.fit(again.as_keras(), initial_epoch=epoch, **options)
            resumed = log.take()
            # On endless data, the first epoch too has all the steps that it is told to take.
            assert resumed[: len(unbroken) - rows if kind == "endless" else None] == unbroken[rows:]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stop", ["stop_training", "an error"])
def test_fit_that_is_stopped_after_every_step(kind, stop, model, log, tmp_path):
    def after_step(*_, **__):
        model.stop_training = True
        if stop == "an error":
            raise KeyboardInterrupt

    loader = pairs_of(kind, tmp_path)
    for _ in range(10):
        with contextlib.suppress(KeyboardInterrupt):
            callbacks = hooks(on_train_batch_end=after_step)
            model.fit(loader.as_keras(), callbacks=callbacks, shuffle=False, verbose=0)
        state, loader = loader.state_dict(), pairs_of(kind, tmp_path)
        loader.load_state_dict(state)
    assert log.take() == flat(plain_loops(loader_of(kind, tmp_path), 3, 10))


@pytest.mark.parametrize("group", [1, 3], ids="steps_per_execution={}".format)
def test_evaluate_and_predict_see_every_row_once(group, log, tmp_path):
    model = model_of(log, keras.Input((1,)), steps_per_execution=group)
    for kind in FINITE_KINDS:
        expected = flat(plain_loops(loader_of(kind, tmp_path), 1))
        model.evaluate(pairs_of(kind, tmp_path).as_keras(), verbose=0)
        assert log.take() == expected
        predictions = model.predict(pairs_of(kind, tmp_path).as_keras(), verbose=0)
        assert predictions.ravel().tolist() == expected
        assert set(expected) == set(range(1, ROWS + 1))


@pytest.mark.parametrize("group", [1, 2], ids="steps_per_execution={}".format)
def test_each_call_on_endless_data_carries_on(group, log, tmp_path):
    model = model_of(log, keras.Input((1,)), steps_per_execution=group)
    loader, rows = pairs_of("endless", tmp_path), []
    kept = loader.as_keras()
    for data in (kept, loader.as_keras(), kept):
        model.fit(data, epochs=2, steps_per_epoch=2, shuffle=False, verbose=0)
        model.evaluate(data, steps=2, verbose=0)
        rows += log.take() + model.predict(data, steps=4, verbose=0).ravel().tolist()
    assert rows == flat(plain_loops(loader_of("endless", tmp_path), 1, 30))
    loader.set_epoch(0)
    assert model.predict(kept, steps=2, verbose=0).ravel().tolist() == rows[:6]


def test_a_generator_that_cannot_be_replayed_loses_nothing(model):
    source = (np.float32([row]) for row in itertools.count())
    model.predict(np.zeros((2, 1), "float32"), verbose=0)
    data = Dataset.from_generator(lambda: source).batch(2).repeat().prefetch(3).as_keras()
    rows = [model.predict(data, steps=3, verbose=0).ravel().tolist() for _ in range(3)]
    assert flat(rows) == list(range(18))


@pytest.mark.parametrize("epochs", [1, None])
def test_a_call_inside_a_callback_leaves_the_epoch_and_its_state_whole(epochs, model, log):
    loader, other, states = shuffled(epochs=epochs), model_of(Log(), keras.Input((1,))), []

    def predict_and_save(*_, **__):
        other.predict(loader.as_keras(), steps=2, verbose=0)
        states.append(loader.state_dict()["loop"]["mark"])

    callbacks = hooks(on_train_batch_end=predict_and_save)
    model.fit(loader.as_keras(), steps_per_epoch=4, callbacks=callbacks, shuffle=False, verbose=0)
    assert log.take() == labels_of(shuffled())[:16]
    assert states == [[0, 4], [0, 8], [0, 12], [0, 16]]


def test_a_subclass_keeps_its_own_loop(model, log):
    class Doubling(Batcher):
        def __iter__(self):
            return ((x, 2 * y) for x, y in super().__iter__())

    model.fit(Doubling(DATA, 4).as_keras(), epochs=2, verbose=0)
    assert log.take() == (2 * LABELS).ravel().tolist() * 2


def test_epochs_of_other_lengths_are_whole(model, log):
    def build():
        drawn = Dataset.from_tensor_slices(DATA).sample(seed=4)
        return drawn.filter(lambda _, y: y[0] > 9).batch(2)

    model.fit(build().as_keras(), epochs=4, verbose=0)
    loader = build()
    loops = [labels_of(loader) for _ in range(4)]
    assert max(map(len, loops)) > len(loops[0]) + 1
    assert log.take() == flat(loops)


def test_building_the_model_claims_nothing(log):
    loader, model = shuffled(), model_of(log)
    start_at_five = hooks(on_epoch_begin=lambda epoch, logs: loader.set_epoch(5 + epoch))
    assert model_of(Log()).predict(loader.as_keras(), verbose=0).shape == LABELS.shape
    assert loader.state_dict()["next"] == 1
    model.fit(loader.as_keras(), callbacks=start_at_five, verbose=0)
    loader.set_epoch(5)
    assert log.take() == labels_of(loader)


def test_an_error_keeps_its_type_and_comes_after_the_steps_before_it(model, log):
    def checked(x, y):
        return (x, y) if y[0] < 9 else 1 / 0

    loader = Batcher(DATA, 4).map(checked)
    with pytest.raises(ZeroDivisionError):
        model.fit(loader.as_keras(), verbose=0)
    assert log.take() == list(range(1, 9))
    assert loader.state_dict()["loop"]["mark"] == [0, 8]


CLASSES = np.arange(6, dtype="float32")[:, None] % 3
ROW_WEIGHTS = np.arange(1, 7, dtype="float32")


@pytest.mark.parametrize(
    ("columns", "class_weight", "pad_last", "weights"),
    [
        ((), {0: 2, 1: 3}, True, [2, 3, 1, 2, 3, 1, 0, 0]),
        ((), {0: 2, 1: 3}, False, [2, 3, 1, 2, 3, 1]),
        ((ROW_WEIGHTS,), None, True, [1, 2, 3, 4, 5, 6, 0, 0]),
        ((ROW_WEIGHTS[:, None],), None, True, [1, 2, 3, 4, 5, 6, 0, 0]),
    ],
)
def test_a_mask_multiplies_the_weights(model, log, columns, class_weight, pad_last, weights):
    loader = Batcher((CLASSES, CLASSES, *columns), 4, pad_last=pad_last)
    if columns:  # so that it is the mask, and not the blank row, that gives zero
        loader = loader.map(lambda batch, mask: ((*batch[:2], np.maximum(batch[2], 1)), mask))
    model.fit(loader.as_keras(), class_weight=class_weight, verbose=0)
    assert log.read()[1] == weights


def test_class_weight_beside_sample_weights_is_refused(model):
    data = Batcher((CLASSES, CLASSES, ROW_WEIGHTS), 4, pad_last=True).as_keras()
    with pytest.raises(ValueError, match="third column"):
        model.fit(data, class_weight={0: 2}, verbose=0)


NUMBERS = np.arange(1, 11)
TOKENS = Ragged.from_rows([[row] * (1 + row // 7 + row // 9) for row in NUMBERS.tolist()])


def embedded(**options):
    embedding = keras.layers.Embedding(11, 2)
    return keras.Input((None,), dtype="int32", **options), embedding, keras.layers.Lambda(summed)


def summed(vectors):
    return ops.sum(vectors, axis=1)


def words():
    layer = keras.layers.TextVectorization(output_mode="multi_hot", vocabulary=["red", "blue"])
    return keras.Input((), dtype="string"), layer


# The column, its first layers, and the backends that take it.
COLUMNS = {
    "padded": (TOKENS, embedded, "jax torch tensorflow"),
    "ragged": (TOKENS, lambda: embedded(ragged=True), "tensorflow"),
    "sparse": (
        sparse.csr_array(np.tril(np.ones((10, 10), "float32"))),
        lambda: [keras.Input((10,), sparse=BACKEND != "torch")],
        "jax tensorflow",
    ),
    "text": (["red car", "blue sky, café"] * 5, words, "tensorflow"),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_other_columns_train_resume_and_predict(name, log):
    column, layers, backends = COLUMNS[name]

    def build(data=(column, NUMBERS.astype("float32")[:, None])):  # noqa: B008
        rows = Dataset.from_tensor_slices(data)
        return rows.padded_batch(3) if name == "padded" else rows.batch(3)

    if BACKEND not in backends:
        with pytest.raises(TypeError, match=f"no {name} column"):
            model_of(log).fit(build().as_keras(), verbose=0)
        return
    model, loader = model_of(log, *layers()), build()
    saving = Saving(loader, log)
    model.fit(loader.as_keras(), callbacks=[saving], epochs=2, verbose=0)
    assert log.take() == [*NUMBERS] * 2
    state, rows = saving.saved[4]
    loader.load_state_dict(json.loads(state))
    model.evaluate(loader.as_keras(), verbose=0)
    assert (rows, log.take()) == (6, [7, 8, 9, 10])
    predictions = model.predict(build(column).as_keras(), verbose=0)
    assert predictions.shape == (10, 1)
    if name == "sparse":
        np.testing.assert_array_equal(predictions.ravel(), NUMBERS)


def test_groups_of_steps_may_differ_in_width(log):
    model = model_of(log, *embedded(), steps_per_execution=2)
    rows = Dataset.from_tensor_slices(({"tokens": TOKENS}, NUMBERS.astype("float32")[:, None]))
    model.fit(rows.padded_batch(1).map(lambda x, y: (x["tokens"], y)).as_keras(), verbose=0)
    assert log.take() == [*NUMBERS]


def test_what_cannot_be_right_is_reported():
    class Unsupervised(keras.Sequential):
        def compute_loss(self, x, y, y_pred, *_, **__):
            return ops.mean(y_pred)

    model = Unsupervised([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd")
    with pytest.raises(UserWarning, match="pass steps"):
        model.predict(shuffled(epochs=None).as_keras(), verbose=0)
    with pytest.raises(UserWarning, match="mask becomes sample_weight only"):
        model.evaluate(Batcher(LABELS, 4, pad_last=True).as_keras(), verbose=0)
    with pytest.raises(UserWarning, match=r"starts at epoch 2.*load_state_dict"):
        model.fit(shuffled().as_keras(), initial_epoch=2, epochs=3, verbose=0)
    with pytest.raises(ValueError, match="no batch"):
        model.predict(Batcher(LABELS, 100, drop_last=True).as_keras(), verbose=0)


class Wrapper(keras.utils.PyDataset):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner
        self.on_epoch_begin, self.on_epoch_end = inner.on_epoch_begin, inner.on_epoch_end

    def __getitem__(self, index):
        return self.inner[index]

    @property
    def num_batches(self):
        return self.inner.num_batches


def test_it_is_still_a_pydataset_to_a_wrapper(model, log):
    data = shuffled().as_keras()
    assert labels_of([data[index] for index in range(len(data))]) == labels_of(shuffled())
    model.fit(Wrapper(data), epochs=3, verbose=0)
    assert log.take() == labels_of(*[shuffled()] * 3)
    endless = Wrapper(shuffled(epochs=None).as_keras())
    model.fit(endless, epochs=3, steps_per_epoch=5, shuffle=False, verbose=0)
    assert log.take() == labels_of(itertools.islice(shuffled(epochs=None), 15))


@pytest.mark.parametrize("build", [shuffled, unknown_length])
def test_by_index_a_resumed_epoch_has_the_rest_of_its_batches(build):
    first, again = build(), build()
    list(itertools.islice(first, 2))
    again.load_state_dict(first.state_dict())
    data = again.as_keras()
    data.on_epoch_begin()
    assert labels_of([data[i] for i in range(data.num_batches)]) == labels_of(build())[8:]


def test_a_long_run_that_is_stopped_leaves_no_thread():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    loader = Batcher((np.zeros((100, 1), "float32"),) * 2, 1).map(lambda *pair: pair).prefetch(2)

    def stop_at_last(step, logs):
        model.stop_training = step == 50 and loader.state_dict()["next"] == 20

    model.fit(
        loader.as_keras(), epochs=99, callbacks=hooks(on_train_batch_end=stop_at_last), verbose=0
    )
    assert int(model.optimizer.iterations.numpy()) == 1951
    assert "batcher" not in [thread.name for thread in threading.enumerate()]


# Devices can be made only before TensorFlow starts.
TWO_REPLICAS = """
import numpy as np, tensorflow as tf
halves = [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], halves)
import keras, batcher
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
    model.compile(keras.optimizers.SGD(0.0), "mse")
loader = batcher.Batcher((np.arange(40, dtype="float32")[:, None],) * 2, 4, epochs=None)
model.fit(loader.as_keras(), epochs=2, steps_per_epoch=2, shuffle=False, verbose=0)
for _ in range(2):
    print(*model.predict(loader.as_keras(), steps=2, verbose=0).ravel().astype(int))
"""


@pytest.mark.skipif(BACKEND != "tensorflow", reason="it is TensorFlow's")
def test_replicas_that_read_ahead_lose_nothing():
    assert run_python("-c", TWO_REPLICAS).split() == list(map(str, range(16, 32)))
