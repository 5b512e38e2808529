"""mlx-data: a buffer of samples, shuffled, then batched by one native thread for each CPU.

Its docs call prefetching the workhorse of loading. The ordered kind keeps the short batch last,
as every other contender does. No Python function is in the pipeline, so no thread needs the GIL.
"""

import mlx.data as dx

from bench.ceiling import CPUS

NAME, KIND = "mlx-data", "loader"
PREFETCHED_BATCHES = 8


def prepare(features, labels, batch_size):
    samples = [{"x": features[row], "y": labels[row, ...]} for row in range(len(labels))]
    return dx.buffer_from_vector(samples), batch_size


def batches(prepared):
    buffer, batch_size = prepared
    for batch in buffer.shuffle().batch(batch_size).ordered_prefetch(PREFETCHED_BATCHES, CPUS):
        yield batch["x"], batch["y"]
