"""How often each row of a CSV file is seen: by epochs, endlessly, and by draws. Needs pyarrow."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from batcher import Dataset, read_csv, tf1

# Four features and a label. Each row has its own label, by which it is counted.
TABLE = """\
11,12,13,14,1
21,22,23,24,2
31,32,33,34,3
41,42,43,44,4
"""


def read(files):
    return read_csv(files, columns=([0, 1, 2, 3], 4), record_defaults=[[1]] * 5, header=False)


def batches_of(rows):
    return tf1.shuffle_batch(
        rows, batch_size=2, capacity=20000, min_after_dequeue=4000, num_threads=2, seed=0
    )


def show(title, batches):
    print(title)
    seen = Counter()
    for features, labels in batches:
        print(f"  features {features.tolist()}, labels {labels.tolist()}")
        seen.update(labels.tolist())
    print(f"  times seen: {[seen[label] for label in (1, 2, 3, 4)]}")


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        path.write_text(TABLE)
        filenames = tf1.string_input_producer([path], num_epochs=5)
        show("5 epochs", batches_of(read(filenames)))

        # The buffer fills with thousands of copies of each row, so these are all but random draws.
        # The file is loaded once and repeated; an endless filename queue would open it each time.
        show("10 steps of an endless queue", batches_of(read(path).repeat()).take(10))

    rows = 100_000
    drawn = Dataset.range(rows).sample(seed=0).to_arrays()
    print(f"{rows:,} draws with replacement from as many rows")
    print(f"  never seen: {1 - len(np.unique(drawn)) / rows:.1%} (1/e is {1 / np.e:.1%})")


if __name__ == "__main__":
    main()
