"""One call of Keras's `fit`, `evaluate` or `predict` over a dataset.

In each call Keras makes an `EpochIterator`, which for a `PyDataset`:

- fixes the number of steps before the first epoch, though a resumed epoch is shorter, and a
  filtered one may have any length;
- runs one step and throws it away, to build the model;
- reads ahead, by one batch on a JAX accelerator and by any number on TensorFlow, and drops what
  it has read at the end of the call;
- on TensorFlow, takes the shapes of two batches for those of all, and refuses sparse and text.

A `PyDataset` is told nothing of this. So `Call` takes the place of that iterator's data adapter
and of its loop over an epoch, which Keras does not make public, and follows `Phase`.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from itertools import count, islice
from typing import Any

import keras
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDatasetAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

from batcher.callers import calling_frames
from batcher.epochs import Tracker
from batcher.feed import Feed, open_feed
from batcher.iterator import iterate
from batcher.keras.batches import for_backend, for_keras, has_targets, split_mask
from batcher.stages.base import Stage

# Before 3.11, Keras numbers a group of steps by its first alone.
NUMBERS_LAST_STEP = tuple(map(int, keras.version().split(".")[:2])) >= (3, 11)


class Phase(Enum):
    """Where a call stands. Each comment names the event that leaves the phase."""

    BUILDING = auto()  # batches are looks, which claim nothing. An epoch with callbacks: to RUNNING
    RUNNING = auto()  # a batch is used when its step has ended. The epoch's end: to RESTING
    RESTING = auto()  # as BUILDING, but an endless loop stays open. The next epoch: to RUNNING


def take_over_call(dataset: Any, stage: Stage, tracker: Tracker) -> None:
    """Serve the call of Keras that is asking about `dataset`, if there is one."""
    for frame in calling_frames(EpochIterator.__module__):
        steps: Any = frame.f_locals.get("self")
        adapter: Any = getattr(steps, "data_adapter", None)
        if type(adapter) is PyDatasetAdapter and adapter.py_dataset is dataset:
            steps.data_adapter = call = Call(adapter, weakref.proxy(steps), stage, tracker)
            steps._enumerate_iterator = call.epoch


class Call(PyDatasetAdapter):  # type: ignore[misc]
    def __init__(self, adapter: Any, steps: Any, stage: Stage, tracker: Tracker) -> None:
        super().__init__(adapter.py_dataset, adapter.class_weight)
        self.steps, self.stage, self.tracker = steps, stage, tracker
        self.phase = Phase.BUILDING
        self.feed: Feed | None = None
        self.first_batch = 0  # of this epoch, in the feed

    def epoch(self) -> Iterator[tuple[Any, ...]]:
        """Each group of `steps_per_execution` steps, with the iterator that has its batches."""
        method, callbacks = _calling_method()
        # On JAX, predict builds the model itself, before it has made its callbacks.
        if method.endswith("symbolic_build") or (method == "predict" and callbacks is None):
            yield self._numbered(0, self._backend_iterator())
            return
        feed, limit = self._open(method)
        first, group = feed.used, self.steps.steps_per_execution
        self.phase, self.feed, self.first_batch = Phase.RUNNING, feed, first
        batches = self._backend_iterator()

        def use_group_of(step: int) -> None:
            feed.use(first + (step // group + 1) * group)

        try:
            with _after_each_step(method, callbacks, use_group_of):
                for step in count(0, group) if limit is None else range(0, limit, group):
                    if feed.reach(first + step + group) <= first + step:
                        if limit is not None:
                            self.steps._interrupted_warning()
                        break
                    if not self.stage.endless:  # so that a state after the last step shows the end
                        feed.read_ahead(first + step + group + 1)
                    yield self._numbered(step, batches)
                    use_group_of(step)
        finally:
            feed.pause()
            if self.feed is feed:
                self.phase = Phase.RESTING

    def _open(self, method: str) -> tuple[Feed, int | None]:
        """The loop of this epoch, and the most steps to take of it."""
        stage, tracker, limit = self.stage, self.tracker, self.steps.steps_per_epoch
        if stage.endless and self.feed is not None:
            self.feed.carries_on = True  # even if a callback has called set_epoch
        elif stage.endless and not limit and method != "fit":
            warnings.warn(
                f"this dataset is endless, so {method} will not end; pass steps", stacklevel=2
            )
        was_loaded = tracker.loaded is not None
        saved = tracker.place().counts if was_loaded else {}
        done = saved.get("steps", 0) if limit and saved.get("steps_per_epoch") == limit else 0
        feed = open_feed(stage, tracker)
        # Keras cannot run an epoch of no steps, so a state from the end of one starts the next.
        is_empty = feed.reach(feed.used + 1) == feed.used
        if was_loaded and (is_empty or (limit and done >= limit)):
            feed.pause()
            return self._open(method)
        if is_empty:
            raise ValueError("the dataset has no batch for this epoch, and Keras needs one")
        if limit and not stage.endless:
            feed.loop.count_steps(done, steps_per_epoch=limit)
        if method != "predict" and self.phase is Phase.BUILDING:
            self._check_mask(next(feed.elements(feed.used)))
        return feed, limit - done if limit else None

    def _check_mask(self, element: Any) -> None:
        batch, mask = split_mask(element, self.stage)
        if mask is not None and not has_targets(batch):
            warnings.warn(
                "a mask becomes sample_weight only for batches of (x, y), so Keras will count "
                "the rows that pad the last batch; give it targets, or do not pad",
                stacklevel=2,
            )

    def _numbered(self, step: int, batches: Iterator[Any]) -> tuple[Any, ...]:
        last = step + self.steps.steps_per_execution - 1
        return (step, last, batches) if NUMBERS_LAST_STEP else (step, batches)

    def _backend_iterator(self) -> Iterator[Any]:
        if keras.backend.backend() == "tensorflow" and not self._is_distributed():
            # Keras also takes plain tensors, for which it traces again when a shape is new.
            return self._get_iterator()
        batches: Iterator[Any] = iter(self.steps._get_iterator())
        return batches

    def _is_distributed(self) -> bool:
        return bool(self.steps._distribute_strategy.num_replicas_in_sync > 1)

    # What Keras asks of a data adapter

    def _get_iterator(self) -> Iterator[Any]:
        if self.phase is Phase.RUNNING and self.feed is not None:
            elements = self.feed.elements(self.first_batch)
        else:
            elements = iterate(self.stage, self.tracker.preview_whole, owned=True)
        return _converted(elements, self.stage, self.class_weight)

    def get_tf_dataset(self) -> Any:
        import tensorflow as tf
        from keras.src.trainers.data_adapters.data_adapter_utils import get_tensor_spec

        if not self._is_distributed():
            return tf.data.Dataset.range(0)  # which is never read
        signature = get_tensor_spec(list(islice(self._get_iterator(), 2)))
        call = weakref.proxy(self)  # TensorFlow keeps a generator for long
        return tf.data.Dataset.from_generator(
            lambda: call._get_iterator(), output_signature=signature
        )

    def on_epoch_begin(self) -> None:
        """`epoch` knows its own bounds."""

    def on_epoch_end(self) -> None:
        """`epoch` knows its own bounds."""


def _calling_method() -> tuple[str, Any]:
    """The name of the model's method that is asking for steps, and its callbacks if it has any."""
    for frame in calling_frames("keras.src."):
        if isinstance(frame.f_locals.get("self"), keras.Model):
            callbacks = frame.f_locals.get("callbacks")
            is_made = isinstance(callbacks, keras.callbacks.CallbackList)
            return frame.f_code.co_name, callbacks if is_made else None
    return "fit", None


def _converted(elements: Iterator[Any], stage: Stage, class_weight: Any) -> Iterator[Any]:
    for element in elements:
        batch = for_keras(element, stage, class_weight)
        if not isinstance(batch, dict):
            batch = tuple(batch) if isinstance(batch, tuple | list) else (batch,)
            if len(batch) not in (1, 2, 3):
                raise ValueError(
                    f"Keras takes batches of x, (x, y) or (x, y, sample_weight), but these have "
                    f"{len(batch)} columns; nest the inputs, as in ((a, b, c), y)"
                )
        yield for_backend(batch)


@contextmanager
def _after_each_step(method: str, callbacks: Any, action: Callable[[int], None]) -> Iterator[None]:
    """Call `action` with the number of each step that ends, before the user's callbacks."""
    if callbacks is None:
        yield
        return
    # Validation shares the callbacks of `fit`, whose last ones may come late, from another thread.
    hook = {"evaluate": "test", "predict": "predict"}.get(method, "train")
    ours = keras.callbacks.Callback()
    setattr(ours, f"on_{hook}_batch_end", lambda step, logs=None: action(step))
    callbacks.callbacks = [ours, *callbacks.callbacks]
    try:
        yield
    finally:
        callbacks.callbacks = [each for each in callbacks.callbacks if each is not ours]
