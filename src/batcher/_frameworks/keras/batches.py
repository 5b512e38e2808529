"""A batch in the form that Keras and its backends take."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from keras import backend, tree
from keras.src.trainers.data_adapters import data_adapter_utils

from batcher._stages.batching.batching import Batching
from batcher._stages.stage import Stage
from batcher._values.arrays import is_sparse
from batcher.ragged import Ragged


def for_keras(element: Any, stage: Stage, class_weight: Any = None) -> Any:
    """`element`, with its mask and `class_weight` as sample weights."""
    batch, mask = split_mask(element, stage)
    if not has_targets(batch) or (mask is None and class_weight is None):
        return batch
    inputs, targets, *given = batch
    if class_weight is not None:
        if given:
            raise ValueError(
                "Keras takes class_weight or sample weights, not both; multiply the class "
                "weights into the third column"
            )
        given = [data_adapter_utils.class_weight_to_sample_weights(targets, class_weight)]
    if mask is None:
        return inputs, targets, given[0]
    real = np.asarray(mask, np.float32)

    def masked(weights: Any) -> Any:
        return np.expand_dims(real, tuple(range(1, np.ndim(weights)))) * np.asarray(weights)

    return inputs, targets, tree.map_structure(masked, given[0]) if given else real


def has_targets(batch: Any) -> bool:
    return isinstance(batch, tuple | list) and len(batch) in (2, 3)


def split_mask(element: Any, stage: Stage) -> tuple[Any, Any]:
    """The batch, and the mask of its real rows or None."""
    if stage.facts.masks or (_looks_masked(element) and _pads(stage)):
        return element[0], element[1]
    return element, None


def _pads(stage: Stage) -> bool:
    return any(isinstance(each, Batching) and each.pad for each in stage.upstream())


def _looks_masked(element: Any) -> bool:
    """Whether a function that came after the padding returned `((x, y), mask)`."""
    if not (isinstance(element, tuple) and len(element) == 2 and isinstance(element[0], tuple)):
        return False
    mask = element[1]
    return isinstance(mask, np.ndarray) and mask.dtype == bool and mask.ndim == 1


def for_backend(batches: Iterator[Any]) -> Iterator[Any]:
    """`batches`, with the columns converted that Keras does not convert for this backend."""
    is_tensorflow = backend.backend() == "tensorflow"
    for number, batch in enumerate(map(_packed, batches)):
        if not is_tensorflow and not number:
            tree.map_structure(_check_for_jax_or_torch, batch)
        yield tree.map_structure(_for_tensorflow, batch) if is_tensorflow else batch


def _packed(batch: Any) -> Any:
    if isinstance(batch, dict):
        return batch
    packed = tuple(batch) if isinstance(batch, tuple | list) else (batch,)
    if len(packed) not in (1, 2, 3):
        raise ValueError(
            "Keras takes batches of x, (x, y) or (x, y, sample_weight), but these have "
            f"{len(packed)} columns; nest the inputs, as in ((a, b, c), y)"
        )
    return packed


def tensorflow_group(batches: list[Any]) -> Iterator[Any]:
    """Dense batches of one shape as a tf.data iterator, over which Keras loops inside its graph."""
    import tensorflow as tf

    batches = list(map(_packed, batches))
    if not all(map(_are_alike, zip(*map(tree.flatten, batches), strict=True))):
        return for_backend(iter(batches))
    stacked = tree.map_structure(lambda *column: np.stack(column), *batches)
    group: Iterator[Any] = iter(tf.data.Dataset.from_tensor_slices(stacked))
    return group


def _are_alike(arrays: tuple[Any, ...]) -> bool:
    return all(isinstance(each, np.ndarray) and each.shape == arrays[0].shape for each in arrays)


def _for_tensorflow(column: Any) -> Any:
    import tensorflow as tf

    if isinstance(column, Ragged):
        return tf.RaggedTensor.from_row_splits(_for_tensorflow(column.values), column.offsets)
    if is_sparse(column):
        return tf.sparse.reorder(data_adapter_utils.scipy_sparse_to_tf_sparse(column))
    return column if column is None else tf.convert_to_tensor(column)


def _check_for_jax_or_torch(column: Any) -> None:
    if isinstance(column, Ragged):
        kind, remedy = "ragged", "use padded_batch"
    elif is_sparse(column) and backend.backend() == "torch":
        kind, remedy = "sparse", "make it dense with map and toarray()"
    elif isinstance(column, np.ndarray) and column.dtype.kind in "OSUT":
        kind, remedy = "text", "turn it into numbers with map"
    else:
        return
    raise TypeError(
        f"Keras on {backend.backend()} takes no {kind} column; {remedy}, or set "
        "KERAS_BACKEND=tensorflow"
    )
