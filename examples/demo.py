"""Train a softmax classifier on handwritten digits fed by Batcher, then time the feeding."""

import statistics
import time

import numpy as np
from sklearn.datasets import load_digits
from tqdm import tqdm

from batcher import Batcher, Permutation

CLASSES = 10
HELD_OUT = 360
LEARNING_RATE = 0.5
TIMED_ROWS = 500_000
TIMED_BATCH_SIZE = 256


def softmax(scores):
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def train(images, labels):
    weights, bias = np.zeros((images.shape[1], CLASSES)), np.zeros(CLASSES)
    batches = Batcher((images, labels), batch_size=32, shuffle=True, seed=0, epochs=100)
    for x, y in tqdm(batches, desc="Training", unit=" batches"):
        error = softmax(x @ weights + bias) - np.eye(CLASSES)[y]
        weights -= LEARNING_RATE * x.T @ error / len(x)
        bias -= LEARNING_RATE * error.mean(axis=0)
    return weights, bias


def batcher_loop(images, labels):
    return Batcher((images, labels), TIMED_BATCH_SIZE, shuffle=True)


def take_loop(images, labels):
    order = np.random.default_rng().permutation(len(images))
    for start in range(0, len(order), TIMED_BATCH_SIZE):
        rows = order[start : start + TIMED_BATCH_SIZE]
        yield np.take(images, rows, axis=0), np.take(labels, rows, axis=0)


def rows_per_second(loop, images, labels):
    start = time.perf_counter()
    rows = sum(len(y) for _, y in loop(images, labels))
    return rows / (time.perf_counter() - start)


def compare_speed(images, labels, rounds=5):
    print(f"\nShuffling {len(images):,} digits into batches of {TIMED_BATCH_SIZE}:")
    loops = {"Batcher": batcher_loop, "np.take loop": take_loop}
    speeds = {name: [] for name in loops}
    for _ in range(rounds):  # in turns, so that a busy moment slows both alike
        for name, loop in loops.items():
            speeds[name].append(rows_per_second(loop, images, labels))
    for name in loops:
        print(f"  {name:<12} {statistics.median(speeds[name]) / 1e6:5.1f} million rows a second")


def main():
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32)
    order = Permutation(len(images), seed=0)
    held_out, training = order[:HELD_OUT], order[HELD_OUT:]

    weights, bias = train(images[training], labels[training])
    guesses = np.argmax(images[held_out] @ weights + bias, axis=1)
    print(f"Held-out accuracy: {np.mean(guesses == labels[held_out]):.1%} of {HELD_OUT} digits")

    repeated = np.arange(TIMED_ROWS) % len(images)
    compare_speed(images[repeated], labels[repeated])


if __name__ == "__main__":
    main()
