"""The order of stages matters: the same three, chained two ways, over six rows."""

import numpy as np

from batcher import Dataset, OutOfRangeError


def show(title, dataset):
    print(title)
    iterator = dataset.make_one_shot_iterator()
    try:
        while True:
            batch = iterator.get_next()
            print(f"  shape {batch.shape}, rows {(batch[:, 0] // 10).tolist()}")
    except OutOfRangeError:
        print("  end")


def main():
    rows = Dataset.from_tensor_slices(np.arange(60).reshape(6, 10))

    # Each epoch is shuffled and batched by itself, and ends in a short batch.
    show("shuffle(3).batch(4).repeat(2)", rows.shuffle(3, seed=0).batch(4).repeat(2))

    # The epochs run together: all batches are full, and one may hold a row twice.
    show("repeat(2).shuffle(3).batch(4)", rows.repeat(2).shuffle(3, seed=0).batch(4))


if __name__ == "__main__":
    main()
