"""A softmax perceptron on a MATLAB file, fed in three ways. Needs scipy."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.io import loadmat, savemat
from scipy.special import softmax

from batcher import Dataset, tf1

BATCH_SIZE, EPOCHS, LEARNING_RATE, REPORT_EVERY = 100, 5, 0.5, 50


def write_data(path):
    """Two overlapping clouds of points in ten dimensions, with one-hot labels."""
    rng = np.random.default_rng(0)
    arrays = {}
    for part, rows in {"train": 4000, "validation": 1000, "test": 1000}.items():
        classes = rng.integers(2, size=rows)
        arrays[f"{part}_x"] = rng.normal(1.2 * classes[:, None], size=(rows, 10))
        arrays[f"{part}_y"] = np.eye(2)[classes]
    savemat(path, arrays)


class Perceptron:
    def __init__(self):
        self.weights, self.bias = np.zeros((10, 2)), np.zeros(2)

    def predict(self, x):
        return softmax(x @ self.weights + self.bias, axis=1)

    def learn(self, x, y):
        error = (self.predict(x) - y) / len(x)
        self.weights -= LEARNING_RATE * x.T @ error
        self.bias -= LEARNING_RATE * error.sum(axis=0)

    def accuracy(self, x, y):
        return np.mean(self.predict(x).argmax(axis=1) == y.argmax(axis=1))


def train(title, batches, test, validation=None):
    print(title)
    model = Perceptron()
    for step, (x, y) in enumerate(batches, start=1):
        model.learn(x, y)
        if step % REPORT_EVERY == 0:
            report = f"  step {step:3}: batch {model.accuracy(x, y):.1%}"
            if validation is not None:
                report += f", validation {model.accuracy(*next(validation)):.1%}"
            print(report)
    print(f"  test accuracy: {model.accuracy(*test):.1%}")


def draws(data, seed):
    """Endless batches of rows drawn with replacement."""
    return Dataset.from_tensor_slices(data).sample(seed=seed).repeat().batch(BATCH_SIZE)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clouds.mat")
        write_data(path)
        data = loadmat(path)
    x, y = data["train_x"], data["train_y"]
    test = data["test_x"], data["test_y"]

    queue = tf1.slice_input_producer([x, y], num_epochs=EPOCHS, shuffle=False)
    train("tf1.batch", tf1.batch(queue, BATCH_SIZE), test)

    shuffled = tf1.shuffle_batch(queue, BATCH_SIZE, capacity=2000, min_after_dequeue=1000, seed=0)
    train("tf1.shuffle_batch", shuffled, test)

    # The validation stream has its own seed and position, so it never moves the training draws.
    steps = EPOCHS * len(x) // BATCH_SIZE
    with iter(draws((data["validation_x"], data["validation_y"]), seed=1)) as validation:
        train("draws with replacement", draws((x, y), seed=0).take(steps), test, validation)


if __name__ == "__main__":
    main()
