"""The fastest loop that numpy alone allows: `np.take` beats `features[rows]`."""

import numpy as np

NAME, KIND = "np.take", "hand loop"


def batches(features, labels, batch_size):
    order = np.random.default_rng().permutation(len(features))
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        yield features.take(rows, axis=0), labels.take(rows, axis=0)
