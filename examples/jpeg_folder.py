"""An epoch over a folder of JPEGs, one of which is damaged.

    python examples/jpeg_folder.py [FOLDER]

FOLDER has a folder of images for each class. Without it, a small one is made.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from batcher import Batcher, DataError, image, read_image_folder

STEPS = [
    image.Decode(),
    image.RandomResizedCrop(224),
    image.RandomHorizontalFlip(),
    image.ChannelsFirst(),
    image.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
]


def make_photos(folder):
    """Fifty blurs of differing sizes in each class. One is cut short, as by a failed download."""
    rng = np.random.default_rng(0)
    for name in "heron", "wren":
        Path(folder, name).mkdir()
        for number in range(50):
            blur = Image.fromarray(rng.integers(256, size=(6, 8, 3), dtype=np.uint8))
            blur.resize(rng.integers(200, 500, 2).tolist()).save(f"{folder}/{name}/{number}.jpg")
    damaged = Path(folder, "heron", "12.jpg")
    damaged.write_bytes(damaged.read_bytes()[:2000])
    return folder


def loader_of(folder, on_error):
    batches = Batcher(read_image_folder(folder), 16, shuffle=True, seed=0)
    return batches.map_images(*STEPS, column=0, seed=1, on_error=on_error)


def main(folder):
    print("Classes:", image.class_names(folder))
    loader, sizes = loader_of(folder, "raise"), []
    try:
        for _images, labels in loader:
            sizes.append(len(labels))
    except DataError as error:
        print(f"Stopped after {len(sizes)} of {len(loader)} batches: {error}")

        # The same chain goes on from there, with a warning and a short batch for each bad file.
        skipping = loader_of(folder, "skip")
        skipping.load_state_dict(loader.state_dict())
        for _images, labels in skipping:
            sizes.append(len(labels))
    print(f"{sum(sizes)} images in batches of {sizes}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1] if sys.argv[1:] else make_photos(temporary))
