"""`read_image_folder` has the rows of torchvision's `ImageFolder`, and reads them when due."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same
from pictures import numbered_files, save_folder
from reading import refused
from resuming import assert_resumes_at_every_step, loaded, saved_after

from batcher import Batcher, Dataset, image, read_image_folder

ANY_SIZE, ONE_SIZE = (image.Decode(),), (image.Decode(), image.CenterCrop(2))


def save(*names):
    """Each file holds its own name."""
    for name in names:
        (path := Path("images", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(name))


def rows():
    return [(os.fsdecode(content), label) for content, label in read_image_folder("images")]


def test_the_order_and_the_labels_are_those_of_image_folder():
    """`ImageFolder` sorts the classes, then the paths of the folders, then the files of each."""
    names = [
        *["10/b.png", "9/a.webp", "Zebra/x.JPG", "cat/10.jpeg", "cat/9.bmp", "cat/z.tif"],
        *["cat/a/1.jpg", "cat/a-b/1.jpg", "cat/a/b/1.jpg", "é [1]/.hidden.png"],
    ]
    save(*names[::-1], "cat/notes.txt", "cat/Thumbs.db", "loose.jpg")
    assert rows() == list(zip(names, [0, 1, 2, 3, 3, 3, 3, 3, 3, 4], strict=True))
    assert image.class_names(Path("images")) == ["10", "9", "Zebra", "cat", "é [1]"]
    assert read_image_folder("images").to_arrays()[1].dtype == np.int64


def test_what_macos_and_jupyter_leave_behind_changes_nothing():
    save("a/1.jpg", "b/1.jpg", "a/._1.jpg", "__MACOSX/a/._1.jpg", "b/.ipynb_checkpoints/1.jpg")
    os.mkdir("images/.ipynb_checkpoints")
    assert rows() == [("a/1.jpg", 0), ("b/1.jpg", 1)]


def test_links_are_followed_but_not_in_a_circle():
    save("a/1.jpg")
    os.symlink("a", "images/b")
    assert rows() == [("a/1.jpg", 0), ("a/1.jpg", 1)]
    os.symlink(".", "images/a/again")
    with refused("again", "link", error=ValueError):
        rows()


def test_a_folder_without_classes_or_images_is_refused():
    with refused("images", error=FileNotFoundError):
        rows()
    save("1.jpg")
    with refused("no folders", "cat", error=FileNotFoundError):
        rows()
    save("a/1.jpg", "b/1.heic")
    with refused("images/b", ".jpg", error=FileNotFoundError):
        rows()
    os.symlink("unmounted", "images/0")
    with refused("images/0", "link", error=FileNotFoundError):
        rows()


def test_a_file_is_read_only_when_its_row_is_due():
    save("a/0.jpg", "a/1.jpg", "a/2.jpg")
    loop = iter(Batcher(read_image_folder("images"), 2))
    Path("images/a/1.jpg").write_bytes(b"new")
    os.remove("images/a/2.jpg")
    assert next(loop)[0].tolist() == [b"a/0.jpg", b"new"]
    with refused("a/2.jpg", error=FileNotFoundError):
        next(loop)


@pytest.mark.parametrize("steps", [ANY_SIZE, ONE_SIZE], ids=["any size", "one size"])
@pytest.mark.parametrize("twice", [False, True], ids=["alone", "concatenated"])
def test_a_damaged_image_is_named_by_its_path(steps, twice):
    folder = read_image_folder(save_folder("images", numbered_files(6, bad={4})))
    folder = read_image_folder("images").take(1).concatenate(folder) if twice else folder
    with refused("class1/004.png"):
        list(folder.shuffle(seed=0).map_images(*steps, column=0).padded_batch(3))
    with pytest.warns(UserWarning, match=r"class1/004\.png.*skipped"):
        decoded = folder.map_images(*steps, column=0, on_error="skip").padded_batch(7).peek()[0]
    assert decoded[:, 0, 0, 0].tolist() == [0] * twice + [0, 1, 2, 3, 5]


@pytest.mark.parametrize("steps", [ANY_SIZE, ONE_SIZE], ids=["any size", "one size"])
@pytest.mark.parametrize("mixed", [False, True], ids=["alone", "mixed"])
def test_a_file_that_has_gone_is_skipped_as_a_damaged_one_is(steps, mixed):
    folder = read_image_folder(save_folder("images", numbered_files(4)))
    if mixed:
        folder = Dataset.mix([folder.take(2), read_image_folder("images").skip(2)])
    os.remove("images/class0/001.png")
    with pytest.warns(UserWarning, match=r"001\.png.*No such file"):
        labels = folder.map_images(*steps, column=0, on_error="skip").padded_batch(4).peek()[1]
    assert labels.tolist() == [0, 1, 1]


def test_a_state_fits_the_same_files_anywhere_and_no_others():
    def build(folder="images"):
        loader = Batcher(read_image_folder(folder), 3, shuffle=True, seed=0)
        return loader.map_images(image.Decode(), image.RandomCrop(4, 1), column=0, seed=0)

    save_folder("images", numbered_files(10))
    assert_resumes_at_every_step(build)
    state, pickled, batches = saved_after(2, build()), pickle.dumps(build()), list(build())
    assert_same(list(loaded(state, build(shutil.copytree("images", "moved")))), batches[2:])
    os.rename("moved/class0/000.png", "moved/class1/000.png")
    with refused("names", error=ValueError):
        loaded(state, build("moved"))
    save("class0/added.png")
    assert_same(list(pickle.loads(pickled)), batches)
