"""The portable kernels give the same bytes as those chosen for this CPU."""

import hashlib
import itertools
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, run_python

from batcher import Batcher, Permutation, image
from batcher._core import cpu_features


def long_rows():
    """Rows of odd widths, in batches so large that they are stored around the cache."""
    rng = np.random.default_rng(0)
    for width, num_threads in [(16_385, 0), (16_415, 2), (16_447, 0), (100_003, 2)]:
        batch_size = 2**22 // width + 1
        array = rng.integers(256, size=(2 * batch_size + 3, width + 2), dtype="uint8")[:, 1:-1]
        loader = Batcher(array, batch_size, shuffle=True, seed=0, num_threads=num_threads)
        yield array, np.concatenate(list(loader))


def outputs():
    """Named arrays that between them pass through every kernel with a vector twin."""
    for n in [5, 1000, 4097, 65_537, 2**31 + 1, 2**32 + 1, 10**12, 2**63 - 1]:
        yield f"permutation of {n}", Permutation(n, seed=1, epoch=2)[3:5000]
    rng = np.random.default_rng(0)
    for count, width in [(9001, 1), (9001, 4), (9001, 8), (9001, 48), (70, 150_529)]:
        array = rng.integers(256, size=(count, width), dtype="uint8")
        loader = Batcher(array, 64, shuffle=True, seed=0, num_threads=1)
        yield f"rows of {width} bytes", np.concatenate(list(loader))
    for width in 65, 128, 784, 1024, 3073:
        array = rng.integers(256, size=(603, width), dtype="uint8")
        yield f"rows of {width} bytes", Batcher(array, 603, shuffle=True, seed=0).peek()
    for array, rows in long_rows():
        yield f"uncached rows of {array.shape[1]} bytes", rows
    for source, target in itertools.product(["u1", "i1", "u2", "i2", "i4", "f4", "f8"], "fd"):
        images = rng.uniform(0, 127, size=(70, 37, 3)).astype(source)
        for shape in [(), (3,), (37, 3)]:
            scale, offset = rng.standard_normal((2, *shape))
            loader = Batcher(images, 16).cast(target, scale=scale, offset=offset)
            yield f"{source} cast to {target}, scale {shape}", np.concatenate(list(loader))
    yield from images_of_every_path(rng)


def images_of_every_path(rng):
    sizes = itertools.product([1, 3, 4, 7], [5, 16, 45], [image.RandomCrop(37, 20), None])
    for channels, width, crop in sizes:
        images = rng.integers(256, size=(5, 34, width, channels), dtype="uint8")
        geometry = crop or image.RandomResizedCrop((9, 21)), image.RandomHorizontalFlip()
        first, scaled = image.ChannelsFirst(), image.Normalize(rng.random(channels), 0.3)
        for last in (), (first,), (scaled,), (first, scaled):
            loader = Batcher(images, 5).map_images(*geometry, *last, seed=0)
            yield f"{images.shape} through {geometry} and {len(last)} more", loader.peek()
        yield f"{images.shape} transposed", Batcher(images.transpose(0, 3, 1, 2), 5).peek()


def digests():
    return [f"{name}: {hashlib.sha256(array).hexdigest()}" for name, array in outputs()]


def test_portable_kernels_give_the_same_bytes():
    features, *portable = run_python(__file__, BATCHER_PORTABLE="1").splitlines()
    assert features == "[]"
    assert portable == digests()


def test_without_the_switch_the_kernels_use_what_the_cpu_has():
    """Otherwise the test above would compare the portable kernels with themselves."""
    cpu = Path("/proc/cpuinfo")
    if not cpu.exists():
        pytest.skip("only Linux lists the features of its CPU")
    flags = cpu.read_text().split()
    expected = [name for name, flag in [("avx2", "avx2"), ("crc32c", "sse4_2")] if flag in flags]
    program = "from batcher._core import cpu_features; print(cpu_features())"
    assert run_python("-c", program, BATCHER_PORTABLE="0").strip() == str(expected)


def test_rows_stored_around_the_cache_keep_every_byte():
    for array, rows in long_rows():
        assert_same(rows, array[Permutation(len(array), 0)[:]])


if __name__ == "__main__":
    print(cpu_features(), *digests(), sep="\n")
