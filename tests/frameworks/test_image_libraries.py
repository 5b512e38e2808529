"""Images from Hugging Face and TensorFlow, and into PyTorch and Keras."""

import re

import datasets
import numpy as np
import pytest
import tensorflow as tf
import torch
from helpers import TESTS, assert_same, run_python
from pictures import modelled, noise, numbered_files, save_folder
from PIL import Image

from batcher import Batcher, Dataset, FixedLenFeature, image, read_tfrecord

PIXELS = noise(10, 20, 24, 3)
STEPS = image.RandomCrop(16, 2), image.RandomHorizontalFlip(), image.ChannelsFirst()


def test_a_hugging_face_dataset_of_images_in_its_present_order():
    pictures = {"image": list(map(Image.fromarray, PIXELS)), "label": range(10)}
    source = datasets.Dataset.from_dict(pictures).shuffle(seed=0)
    rows = Dataset.from_table(source, ("image.bytes", "label"))
    images, labels = rows.map_images(image.Decode(), *STEPS, column=0, seed=0).to_arrays()
    assert labels.tolist() == list(source["label"])
    assert_same(images, modelled([np.asarray(each) for each in source["image"]], STEPS))
    with pytest.raises((TypeError, ValueError), match=r"image\.bytes"):
        Dataset.from_table(source).map_images(image.Decode(), *STEPS, column="image").batch(
            2
        ).peek()


def test_jpegs_that_tensorflow_encoded_and_wrote(tmp_path):
    files, path = [tf.io.encode_jpeg(each).numpy() for each in PIXELS], str(tmp_path / "records")
    with tf.io.TFRecordWriter(path) as writer:
        for file in files:
            feature = {"image/encoded": tf.train.Feature(bytes_list={"value": [file]})}
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())
    records = read_tfrecord(path, {"image/encoded": FixedLenFeature([], bytes)})
    theirs = [tf.io.decode_jpeg(file, dct_method="INTEGER_ACCURATE").numpy() for file in files]
    assert_same(records.map_images(image.Decode()).to_arrays()["image/encoded"], np.stack(theirs))


def test_resizing_is_within_a_level_of_torch():
    ours = Batcher(PIXELS, 10).map_images(image.Resize((7, 31)), image.ChannelsFirst()).as_torch()
    pixels = torch.from_numpy(PIXELS).permute(0, 3, 1, 2).float()
    theirs = torch.nn.functional.interpolate(pixels, (7, 31), mode="bilinear", antialias=True)
    assert (ours.peek() - theirs).abs().max() < 0.51


@pytest.mark.parametrize("batched", [False, True])
def test_tensors_stay_tensors(batched):
    rows = Dataset.from_tensor_slices(torch.from_numpy(PIXELS))
    made = list((rows.batch(4) if batched else rows).as_torch().map_images(*STEPS, seed=0))
    assert_same((torch.cat if batched else torch.stack)(made).numpy(), modelled(PIXELS, STEPS))


def test_keras_gives_a_bad_file_no_weight(tmp_path):
    save_folder(tmp_path, numbered_files(10, bad={3}), classes=10)
    program = """if True:
        import sys, keras
        from batcher import Batcher, image, read_image_folder
        loader = Batcher(read_image_folder(sys.argv[1]), 4, pad_last=True)
        steps = image.Decode("L"), image.Resize((1, 1))
        loader = loader.map_images(*steps, column=0, on_error="skip")
        model = keras.Sequential([keras.Input((1, 1)), keras.layers.Flatten()])
        model.compile(loss="mae", weighted_metrics=["mae"])
        print(model.evaluate(loader.cast("float32", column=0, offset=1).as_keras(), verbose=0)[1])
    """
    error = run_python("-c", program, tmp_path, KERAS_BACKEND="jax", JAX_PLATFORMS="cpu")
    assert float(error) == pytest.approx(1)


def test_the_example_learns_from_augmentation_and_saves_a_batch(tmp_path):
    printed = run_python(TESTS.parent / "examples" / "augmented_convnet.py", tmp_path / "batch.png")
    without, augmented = map(float, re.findall(r"([\d.]+)%", printed))
    assert without < 75 < 95 < augmented
    with Image.open(tmp_path / "batch.png") as picture:
        assert picture.size == (192, 192)
