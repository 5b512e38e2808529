"""A small convolutional net, trained with crops and flips. It also saves a picture of one batch.

    python examples/augmented_convnet.py [batch.png]

The shapes that it trains on all stand in the middle, and those that it is tested on do not. So it
does well only because the random crops have moved them about.
"""

import sys

import numpy as np
import torch
from PIL import Image
from torch import nn

from batcher import Batcher, image

SIDE = 24
AUGMENT = image.RandomCrop(SIDE, padding=5), image.RandomHorizontalFlip()
FOR_TORCH = image.ChannelsFirst(), image.Normalize(mean=0.2, std=0.3)


def draw_shapes(count, most_shift, rng):
    """Discs, frames and crosses in random colours, and their labels."""
    labels = rng.integers(3, size=count)
    centres = SIDE // 2 + rng.integers(-most_shift, most_shift + 1, size=(2, count, 1, 1))
    y, x = np.abs(np.indices((SIDE, SIDE))[:, None] - centres)
    reach = np.maximum(y, x)
    shapes = np.stack([y**2 + x**2 < 30, (reach == 4) | (reach == 5), (y * x == 0) & (reach < 7)])
    colours = rng.integers(100, 256, size=(count, 1, 1, 3), dtype=np.uint8)
    return shapes[labels, np.arange(count), :, :, None] * colours, labels


def accuracy_after(batches, held_out):
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * (SIDE // 4) ** 2, 3)),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    for images, labels in batches.as_torch():
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    tests = Batcher(held_out, 256).map_images(*FOR_TORCH, column=0).as_torch()
    right = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in tests)
    return right / len(held_out[1])


def main(picture="batch.png"):
    rng = np.random.default_rng(0)
    training, held_out = draw_shapes(2048, 0, rng), draw_shapes(1000, 5, rng)
    loader = Batcher(training, 64, shuffle=True, seed=0, epochs=8)

    images, _ = loader.map_images(*AUGMENT, column=0, seed=1).peek()
    grid = images.reshape(8, 8, SIDE, SIDE, 3).swapaxes(1, 2).reshape(8 * SIDE, 8 * SIDE, 3)
    Image.fromarray(grid).save(picture)
    print(f"Saved one batch as {picture}")

    plain = loader.map_images(*FOR_TORCH, column=0)
    augmented = loader.map_images(*AUGMENT, *FOR_TORCH, column=0, seed=1)
    print(f"Accuracy without augmentation: {accuracy_after(plain, held_out):.1%}")
    print(f"Accuracy with augmentation: {accuracy_after(augmented, held_out):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
