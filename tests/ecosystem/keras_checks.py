"""What reaches a Keras model from `as_keras`, on the backend that KERAS_BACKEND names."""

import itertools
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from keras import ops

from batcher import Batcher, Dataset

# Keras's own conversions of tensors use a protocol that numpy has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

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


@pytest.fixture
def log():
    return Log()


@pytest.fixture
def model(log):
    """Predicts its input."""
    layer = keras.layers.Dense(1, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1,)), layer])
    model.compile(keras.optimizers.SGD(0.0), loss="mse", weighted_metrics=[log])
    return model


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
