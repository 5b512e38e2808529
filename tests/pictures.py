"""Images and their files for tests, and the draws of `map_images` in plain Python.

The draws are a promise, as the order of a shuffle is: batcher equals this.
"""

import io
import math
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from reference_order import GOLDEN_GAMMA, below, hashed, splitmix64

from batcher import Dataset, image


def noise(*shape, dtype="uint8", seed=0):
    return np.random.default_rng(seed).integers(256, size=shape).astype(dtype)


def encoded(pixels, format="PNG", **options):
    picture = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    picture.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def numbered_files(count, bad=()):
    """PNG i is all of the value i, and has a size of its own. Those in `bad` are cut short."""
    files = [encoded(np.full((5 + i % 3, 6 + i % 4, 3), i, np.uint8)) for i in range(count)]
    return [file[:45] if i in bad else file for i, file in enumerate(files)]


def save_folder(folder, files, classes=2):
    """The files in their order, as `read_image_folder` finds them."""
    for row, content in enumerate(files):
        path = Path(folder, f"class{row * classes // len(files)}", f"{row:03}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder


def transformed(images, *steps, seed=0):
    return Dataset.from_tensor_slices(images).map_images(*steps, seed=seed).to_arrays()


def modelled(images, steps, seed=0, epoch=0):
    """What geometric `steps` make of `images`, which are the first rows of a pass."""
    key = (hashed(f"map_images {seed} {epoch}") >> 3) + 2**61
    return np.stack([_one(each, steps, key + place) for place, each in enumerate(images)])


def _one(pixels, steps, ticket):
    seen = Counter()
    for step in steps:
        name = type(step).__name__
        state = next(splitmix64((hashed(f"{name} {seen[name]}") + ticket * GOLDEN_GAMMA) % 2**64))
        pixels = _MODELS[type(step)](pixels, splitmix64(state), **step.arguments)
        seen[name] += 1
    return pixels


def _uniform(stream, low=0, high=1):
    return low + (high - low) * ((next(stream) >> 11) / 2**53)


def _pad(pixels, top, bottom, left, right, mode="constant"):
    return np.pad(pixels, [(top, bottom), (left, right), (0, 0)][: pixels.ndim], mode)


def _random_crop(pixels, stream, size, padding, padding_mode):
    left, top, right, bottom = np.resize(padding, 4)
    pixels = _pad(pixels, top, bottom, left, right, padding_mode)
    top, left = (below(stream, pixels.shape[axis] - size[axis] + 1) for axis in (0, 1))
    return pixels[top : top + size[0], left : left + size[1]]


def _center_crop(pixels, _, size):
    high, wide = (max(0, size[axis] - pixels.shape[axis]) for axis in (0, 1))
    pixels = _pad(pixels, high // 2, (high + 1) // 2, wide // 2, (wide + 1) // 2)
    top, left = (round((pixels.shape[axis] - size[axis]) / 2) for axis in (0, 1))
    return pixels[top : top + size[0], left : left + size[1]]


def _resize(pixels, _, size, interpolation):
    """Pillow resizes each channel, or for "nearest" the numbers of the pixels."""
    height, width = pixels.shape[:2]
    if isinstance(size, int):
        size = [int(size * side / min(height, width)) for side in (height, width)]
    flat = pixels.reshape(height * width, -1)
    if interpolation == "nearest":
        numbers = Image.fromarray(np.arange(len(flat), dtype="int32").reshape(height, width))
        resized = flat[np.asarray(numbers.resize(size[::-1], Image.Resampling.NEAREST))]
    else:
        planes = (Image.fromarray(each.reshape(height, width)) for each in flat.T)
        resized = np.dstack([each.resize(size[::-1], Image.Resampling.BILINEAR) for each in planes])
    return resized.reshape(*size, *pixels.shape[2:])


def _random_resized_crop(pixels, stream, size, scale, ratio, interpolation):
    height, width = pixels.shape[:2]
    for _ in range(10):
        area = height * width * _uniform(stream, *scale)
        shape = math.exp(_uniform(stream, *map(math.log, ratio)))
        high, wide = round(math.sqrt(area / shape)), round(math.sqrt(area * shape))
        if 0 < high <= height and 0 < wide <= width:
            top, left = below(stream, height - high + 1), below(stream, width - wide + 1)
            break
    else:
        high = max(1, round(width / ratio[0])) if width / height < ratio[0] else height
        wide = max(1, round(height * ratio[1])) if width / height > ratio[1] else width
        top, left = (height - high) // 2, (width - wide) // 2
    return _resize(pixels[top : top + high, left : left + wide], None, size, interpolation)


_MODELS = {
    image.RandomCrop: _random_crop,
    image.CenterCrop: _center_crop,
    image.Resize: _resize,
    image.RandomResizedCrop: _random_resized_crop,
    image.RandomHorizontalFlip: lambda x, stream, p: x[:, ::-1] if _uniform(stream) < p else x,
    image.RandomVerticalFlip: lambda x, stream, p: x[::-1] if _uniform(stream) < p else x,
    image.ChannelsFirst: lambda x, _: np.atleast_3d(x).transpose(2, 0, 1),
}
