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
from typing import Any, NamedTuple

import keras
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDatasetAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

from batcher._frameworks.callers import calling_frames
from batcher._frameworks.keras.batches import (
    for_backend,
    for_keras,
    has_targets,
    split_mask,
    tensorflow_group,
)
from batcher._loops.feed import Feed, open_feed, preview_feed
from batcher._loops.iterator import iterate
from batcher._loops.tracker import Tracker
from batcher._stages.stage import Stage

# Before 3.11, Keras numbers a group of steps by its first alone.
NUMBERS_LAST_STEP = tuple(map(int, keras.version().split(".")[:2])) >= (3, 11)


class Phase(Enum):
    """Where a call stands. Each comment names the event that leaves the phase."""

    # Batches are looks, which claim no epoch. The first epoch's start leads to RUNNING.
    BUILDING = auto()
    # A batch is used when its step has ended. The epoch's end leads to RESTING.
    RUNNING = auto()
    # An endless loop waits, whatever `set_epoch` says. The next epoch's start leads to RUNNING.
    RESTING = auto()


class Caller(NamedTuple):
    """A method of a model that is on the stack."""

    method: str
    callbacks: Any = None  # None until the method has made its callbacks
    epoch: int = 0
    adapter: Any = None


def take_over_call(dataset: Any, stage: Stage, tracker: Tracker) -> None:
    """Serve the call of Keras that is asking about `dataset`, if there is one."""
    # Before Keras 3.7 there is no such method to replace, so `ByIndex` serves the call.
    if not hasattr(EpochIterator, "_enumerate_iterator"):
        return
    for frame in calling_frames(EpochIterator.__module__):
        epoch_iterator: Any = frame.f_locals.get("self")
        adapter: Any = getattr(epoch_iterator, "data_adapter", None)
        if type(adapter) is PyDatasetAdapter and adapter.py_dataset is dataset:
            call = Call(adapter, weakref.proxy(epoch_iterator), stage, tracker)
            epoch_iterator.data_adapter, epoch_iterator._enumerate_iterator = call, call.epoch


class Call(PyDatasetAdapter):  # type: ignore[misc]
    def __init__(self, adapter: Any, epoch_iterator: Any, stage: Stage, tracker: Tracker) -> None:
        super().__init__(adapter.py_dataset, adapter.class_weight)
        self.epoch_iterator, self.stage, self.tracker = epoch_iterator, stage, tracker
        self.phase = Phase.BUILDING
        self.feed: Feed | None = None
        self.first_batch = 0  # the feed's number for the first batch of this epoch

    def epoch(self) -> Iterator[tuple[Any, ...]]:
        """Each group of `steps_per_execution` steps, with the iterator that has its batches."""
        caller, *outer_callers = _callers() or [Caller("fit")]
        # On JAX, predict builds the model itself, before it has made its callbacks.
        if caller.method.endswith("symbolic_build") or caller[:2] == ("predict", None):
            yield self._numbered(0, self._backend_iterator())
            return
        interrupted = self._feed_in_use(outer_callers)
        if interrupted is not None and self.stage.facts.endless:
            feed, limit = (
                preview_feed(self.stage, self.tracker),
                self.epoch_iterator.steps_per_epoch,
            )
        else:
            feed, limit = self._open(caller)
        self.phase, self.feed, self.first_batch = Phase.RUNNING, feed, feed.used
        try:
            yield from self._steps(feed, limit, caller)
        finally:
            feed.close_if_finite()
            if interrupted is not None:
                self.tracker.return_to(interrupted.loop)
            if self.feed is feed:
                self.phase = Phase.RESTING

    def _steps(self, feed: Feed, limit: int | None, caller: Caller) -> Iterator[tuple[Any, ...]]:
        """Yield an epoch's groups of steps, and mark their batches as used when they end."""
        first, group = feed.used, self.epoch_iterator.steps_per_execution
        regroups = group > 1 and caller.method != "predict" and self._takes_plain_tensors()
        batches = self._numpy_batches() if regroups else self._backend_iterator()

        def use_group_of(step: int) -> None:
            feed.use(first + (step // group + 1) * group)
            feed.finish()

        with _after_each_step(caller, use_group_of):
            for step in range(0, limit, group) if limit else count(0, group):
                if feed.reach(first + step + group) <= first + step:
                    if limit:
                        self.epoch_iterator._interrupted_warning()
                    return
                # Reading one batch more lets a state that is saved after the last step show the
                # end.
                if not self.stage.facts.endless:
                    feed.read_ahead(first + step + group + 1)
                taken = tensorflow_group(list(islice(batches, group))) if regroups else batches
                yield self._numbered(step, taken)
                use_group_of(step)

    def _feed_in_use(self, callers: list[Caller]) -> Feed | None:
        """The feed of this dataset that an outer call is in the middle of."""
        for call in (each.adapter for each in callers if isinstance(each.adapter, Call)):
            if call.phase is Phase.RUNNING and call.tracker is self.tracker:
                return call.feed
        return None

    def _open(self, caller: Caller) -> tuple[Feed, int | None]:
        """The loop of this epoch, and the most steps to take of it."""
        stage, tracker, limit = self.stage, self.tracker, self.epoch_iterator.steps_per_epoch
        if self.phase is Phase.BUILDING:
            self._check_call(caller)
        elif self.feed is not None:
            self.feed.carries_on = stage.facts.endless
        is_resumed = tracker.loaded is not None and tracker.loaded.epoch is not None
        counts = tracker.save_point().counts if is_resumed else {}
        done = counts.get("steps", 0) if limit and counts.get("steps_per_epoch") == limit else 0
        feed = open_feed(stage, tracker)
        # Keras cannot run an epoch of no steps, so a state from the end of one starts the next.
        if is_resumed and (not feed.reach(1) or (limit and done >= limit)):
            feed.close_if_finite()
            feed, done = open_feed(stage, tracker), 0
        if feed.reach(feed.used + 1) == feed.used:
            raise ValueError("the dataset has no batch for this epoch, and Keras needs one")
        if limit and not stage.facts.endless:
            feed.loop.steps_before, feed.loop.other_counts = done, {"steps_per_epoch": limit}
        if caller.method != "predict" and self.phase is Phase.BUILDING:
            self._check_mask(next(feed.elements(feed.used)))
        return feed, limit and limit - done

    def _check_call(self, caller: Caller) -> None:
        stage, tracker = self.stage, self.tracker
        if (
            stage.facts.endless
            and not self.epoch_iterator.steps_per_epoch
            and caller.method != "fit"
        ):
            warnings.warn(
                f"this dataset is endless, so {caller.method} will not end; pass steps",
                stacklevel=2,
            )
        is_new = tracker.loaded is None and not tracker.counter.epoch
        if caller.epoch and is_new and (stage.facts.varies or stage.facts.endless):
            warnings.warn(
                f"Keras starts at epoch {caller.epoch}, but the dataset at its first, so it will "
                "repeat an earlier run's batches; call load_state_dict or set_epoch on it",
                stacklevel=2,
            )

    def _check_mask(self, element: Any) -> None:
        batch, mask = split_mask(element, self.stage)
        if mask is not None and not has_targets(batch):
            warnings.warn(
                "a mask becomes sample_weight only for batches of (x, y), so Keras will count "
                "the rows that pad the last batch; give it targets, or do not pad",
                stacklevel=2,
            )

    def _numbered(self, step: int, batches: Iterator[Any]) -> tuple[Any, ...]:
        last = step + self.epoch_iterator.steps_per_execution - 1
        return (step, last, batches) if NUMBERS_LAST_STEP else (step, batches)

    def _backend_iterator(self) -> Iterator[Any]:
        if self._takes_plain_tensors():
            return self._get_iterator()
        batches: Iterator[Any] = iter(self.epoch_iterator._get_iterator())
        return batches

    def _takes_plain_tensors(self) -> bool:
        """Whether this is TensorFlow on one replica, which needs no tf.data dataset.

        It takes plain tensors, and traces its step again when a shape is new.
        """
        strategy = getattr(self.epoch_iterator, "_distribute_strategy", None)
        return strategy is not None and strategy.num_replicas_in_sync == 1

    def _numpy_batches(self) -> Iterator[Any]:
        if self.phase is Phase.RUNNING and self.feed is not None:
            elements = self.feed.elements(self.first_batch)
        else:
            elements = iterate(self.stage, self.tracker.preview_whole, owned=True)
        return (for_keras(each, self.stage, self.class_weight) for each in elements)

    # What Keras asks of a data adapter

    def _get_iterator(self) -> Iterator[Any]:
        return for_backend(self._numpy_batches())

    def get_tf_dataset(self) -> Any:
        import tensorflow as tf
        from keras.src.trainers.data_adapters.data_adapter_utils import get_tensor_spec

        if self._takes_plain_tensors():
            return tf.data.Dataset.range(0)  # Keras needs one, but will not read it.
        signature = get_tensor_spec(list(islice(self._get_iterator(), 2)))
        # TensorFlow keeps a generator for a long time, so it must not keep this call alive.
        call = weakref.proxy(self)
        return tf.data.Dataset.from_generator(
            lambda: call._get_iterator(), output_signature=signature
        )

    def on_epoch_begin(self) -> None:
        """Do nothing, because `epoch` knows when it begins."""

    def on_epoch_end(self) -> None:
        """Do nothing, because `epoch` knows when it ends."""


def _callers() -> list[Caller]:
    """The methods of Keras models that are on the stack, innermost first."""
    callers = []
    for frame in calling_frames("keras.src."):
        names = frame.f_locals
        if isinstance(names.get("self"), keras.Model):
            callbacks = names.get("callbacks")
            made = callbacks if isinstance(callbacks, keras.callbacks.CallbackList) else None
            adapter = getattr(names.get("epoch_iterator"), "data_adapter", None)
            callers.append(Caller(frame.f_code.co_name, made, names.get("epoch", 0), adapter))
    return callers


@contextmanager
def _after_each_step(caller: Caller, action: Callable[[int], None]) -> Iterator[None]:
    """Call `action` with the number of each step that ends, before the user's callbacks."""
    callbacks = caller.callbacks
    if callbacks is None:
        yield
        return
    # Validation shares the callbacks of `fit`, whose last calls may come late, from another thread.
    # So only the hook of the calling method is set.
    hook = {"evaluate": "test", "predict": "predict"}.get(caller.method, "train")
    ours = keras.callbacks.Callback()
    setattr(ours, f"on_{hook}_batch_end", lambda step, logs=None: action(step))
    callbacks.callbacks = [ours, *callbacks.callbacks]
    try:
        yield
    finally:
        callbacks.callbacks = [each for each in callbacks.callbacks if each is not ours]
