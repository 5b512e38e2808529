"""Two epochs of 18 rows in batches of 5: batches run across epochs, and one row is left over."""

import numpy as np

from batcher import OutOfRangeError, tf1


def main():
    queue = tf1.slice_input_producer([np.arange(18)], num_epochs=2, shuffle=False)
    for allow in (False, True):
        print(f"allow_smaller_final_batch={allow}")
        batches = tf1.batch(queue, batch_size=5, allow_smaller_final_batch=allow)
        iterator = batches.make_one_shot_iterator()
        try:
            while True:
                print(f"  {iterator.get_next().tolist()}")
        except OutOfRangeError:
            print("  end")


if __name__ == "__main__":
    main()
