"""Keras 3's `fit`, `evaluate` and `predict`, on the backend that KERAS_BACKEND names."""

import keras
import numpy as np

from batcher import Batcher, Dataset


def main():
    x = np.random.default_rng(0).standard_normal((1000, 8), dtype="float32")
    y = x.sum(axis=1, keepdims=True)
    training, held_out = Dataset.from_tensor_slices((x, y)).split([0.8, 0.2])

    model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.1), loss="mse")
    model.fit(Batcher(training, 32, shuffle=True, seed=0).as_keras(), epochs=3, verbose=2)

    loss = model.evaluate(Batcher(held_out, 64).as_keras(), verbose=0)
    print(f"Held-out loss: {loss:.6f}")

    predictions = model.predict(Batcher(x, 64).as_keras(), verbose=0)
    print(f"Largest error in {len(predictions)} predictions: {abs(predictions - y).max():.6f}")


if __name__ == "__main__":
    main()
