"""500 x 375 JPEGs: a random resized crop to 224, a flip and normalisation, in batches of 64."""

import io
import math
import random
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image

import batcher
from batcher import Batcher, image
from bench import headlines, peers
from bench.harness import Contender, race_settled, report, require, speedups

ROWS, DISTINCT, BATCH_SIZE, SIDE, WORKERS = 3072, 128, 64, 224, 2
HEIGHT, WIDTH = 375, 500
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SCALE, OFFSET = (1 / (255 * STD)).astype("f4"), (-MEAN / STD).astype("f4")
STEPS = [
    *(image.Decode(), image.RandomResizedCrop(SIDE), image.RandomHorizontalFlip()),
    *(image.ChannelsFirst(), image.Normalize(MEAN, STD)),
]


def photograph(rng):
    """A JPEG of about 55 KB. Like a photograph, it has detail at every scale."""
    layers = (
        Image.fromarray(rng.integers(256, size=(HEIGHT // n, WIDTH // n, 3), dtype=np.uint8))
        for n in (64, 16, 4, 1)
    )
    pixels = [np.asarray(each.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)) for each in layers]
    file = io.BytesIO()
    mixed = np.average(pixels, axis=0, weights=(10, 5, 2.5, 1)).astype(np.uint8)
    Image.fromarray(mixed).save(file, "JPEG", quality=90)
    return file.getvalue()


def ours(rows, column=0, **options):
    loader = Batcher(rows, BATCH_SIZE, shuffle=True, seed=0)
    return loader.map_images(*STEPS, column=column, seed=1, **options)


def decoding_alone(files):
    with ThreadPoolExecutor(WORKERS) as pool:
        shares = [files[at::WORKERS] for at in range(WORKERS)]
        yield from pool.map(
            lambda share: sum(len(simplejpeg.decode_jpeg(f)) for f in share), shares
        )


class WithPillow:
    """What torchvision's transforms do to a PIL image, in its own calls of Pillow and torch."""

    def __init__(self, torch, files):
        self.torch, self.files = torch, files
        self.mean, self.std = (torch.tensor(each).float().view(3, 1, 1) for each in (MEAN, STD))

    def __len__(self):
        return len(self.files)

    def __getitem__(self, row):
        picture = Image.open(io.BytesIO(self.files[row])).convert("RGB")
        picture = picture.crop(random_box()).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        if random.random() < 0.5:
            picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        pixels = self.torch.from_numpy(np.array(picture)).permute(2, 0, 1).contiguous()
        return pixels.float().div_(255).sub_(self.mean).div_(self.std), row


def random_box():
    while True:
        area = HEIGHT * WIDTH * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if height <= HEIGHT and width <= WIDTH:
            top, left = random.randint(0, HEIGHT - height), random.randint(0, WIDTH - width)
            return left, top, left + width, top + height


def dataloader(files):
    import torch

    return torch.utils.data.DataLoader(
        WithPillow(torch, files), BATCH_SIZE, True, num_workers=WORKERS, persistent_workers=True
    )


def tf_data(files):
    """As TensorFlow's own ImageNet input does it, which decodes only the box and keeps NHWC."""
    import tensorflow as tf

    def augment(file, row):
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(file),
            tf.zeros([1, 0, 4]),
            min_object_covered=0,
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        box = tf.image.decode_and_crop_jpeg(file, tf.concat([start[:2], size[:2]], 0), channels=3)
        flipped = tf.image.random_flip_left_right(tf.image.resize(box, (SIDE, SIDE)))
        return flipped * SCALE + OFFSET, row

    rows = tf.data.Dataset.from_tensor_slices((files, np.arange(ROWS))).shuffle(ROWS)
    return rows.map(augment, tf.data.AUTOTUNE).batch(BATCH_SIZE).prefetch(tf.data.AUTOTUNE)


def check(batches):
    count = 0
    for batch in batches:
        pixels = np.asarray(batch["jpg"] if isinstance(batch, dict) else batch[0])
        require(sorted(pixels.shape[1:]) == [3, SIDE, SIDE], "the images have another shape")
        require(pixels.dtype == np.float32 and 0.2 < pixels.std() < 2, "they are not normalised")
        count += len(pixels)
    require(count == ROWS, "rows are lost or doubled")


def from_files(files, folder):
    """The same images as a folder, a tar and a TFRecord, each with its column."""
    with tarfile.open(folder / "images.tar", "w") as archive:
        for row, content in enumerate(files):
            path = folder / "images" / str(row % 10) / f"{row}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            archive.add(path, path.name)
    records = folder / "images.tfrecord"
    batcher.write_tfrecord(records, batcher.Dataset.from_tensor_slices({"jpg": files}))
    features = {"jpg": batcher.FixedLenFeature([], bytes)}
    return {
        "folder": (batcher.read_image_folder(folder / "images"), 0),
        "tar": (batcher.read_tar(folder / "images.tar"), "jpg"),
        "TFRecord": (batcher.read_tfrecord(records, features), "jpg"),
    }


def run():
    rng = np.random.default_rng(0)
    files = [photograph(rng) for _ in range(DISTINCT)] * (ROWS // DISTINCT)
    print(f"{ROWS} files of {np.mean(list(map(len, files))) / 1e3:.0f} KB")
    in_memory = partial(ours, (files, np.arange(ROWS)))

    def all_decoded(lines):
        require(sum(lines) == ROWS * HEIGHT, "lines are missing")

    targets = {Contender("decoding alone", partial(decoding_alone, files), all_decoded): 0.7}
    for name, make, target in [("DataLoader", dataloader, 2.5), ("tf.data", tf_data, 1.8)]:
        with peers.needed_by(name):
            targets[Contender(name, partial(iter, make(files)), check)] = target
    with tempfile.TemporaryDirectory() as folder:
        sources = from_files(files, Path(folder))
        variants = {name: partial(ours, *source) for name, source in sources.items()}
        variants["on_error='skip'"] = partial(in_memory, on_error="skip")
        contenders = [Contender(name, start, check) for name, start in variants.items()]
        seconds = race_settled([Contender("batcher", in_memory, check), *contenders, *targets])
    if rivals := [name for name in ("DataLoader", "tf.data") if name in seconds]:
        job = "JPEGs, decoded and cropped to 224"
        headlines.record("Images", job, "images/s", ROWS, seconds, "batcher", rivals)
    for name, samples in seconds.items():
        report(name, [ROWS / elapsed for elapsed in samples], "images/s")
    for rival, target in targets.items():
        ratios = speedups(seconds, of="batcher", over=rival.name)
        report(f"batcher / {rival.name}", ratios, "x", at_least=target)
    for name in variants:
        report(f"{name} / in memory", speedups(seconds, name, "batcher"), "x", at_least=0.9)
