"""Grain's `MapDataset`, with no reader threads, as `ReadOptions` advises for data in memory.

Row numbers are shuffled, and a `batch_fn` fetches each batch with one `take` a column, where the
default indexes each row and stacks them. There are no worker processes: nothing is decoded, and
each batch would have to cross between processes.
"""

import grain
import numpy as np

NAME, KIND = "Grain", "loader"


def batches(features, labels, batch_size):
    def fetch(rows):
        rows = np.array(rows)
        return features.take(rows, axis=0), labels.take(rows, axis=0)

    dataset = grain.MapDataset.range(len(labels)).shuffle(seed=0).batch(batch_size, batch_fn=fetch)
    return dataset.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
