"""A jitted JAX step that compiles once, because `pad_last` gives every batch the same shape."""

import jax
import jax.numpy as jnp
import numpy as np

from batcher import Batcher

LEARNING_RATE = 0.1


def loss(weights, x, y, mask):
    return jnp.mean((x @ weights - y) ** 2, where=mask)


@jax.jit
def step(weights, x, y, mask):
    print(f"Compiling for a batch of shape {x.shape}")  # Python runs only while JAX traces
    return weights - LEARNING_RATE * jax.grad(loss)(weights, x, y, mask)


def main():
    features = np.random.default_rng(0).standard_normal((1000, 8), dtype="float32")
    data = features, features.sum(axis=1)

    weights = jax.device_put(np.zeros(8, "float32"))
    for batch in Batcher(data, 64, shuffle=True, seed=0, epochs=5, pad_last=True):
        (x, y), mask = jax.device_put(batch)
        weights = step(weights, x, y, mask)
    print(f"Largest error in the weights: {abs(weights - 1).max():.6f}")


if __name__ == "__main__":
    main()
