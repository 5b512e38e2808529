"""The classes and files of a folder of images, in the order that torchvision's `ImageFolder` has.

Hidden folders, and the `._` files and `__MACOSX` folders in which macOS keeps attributes, hold no
data, and are left out.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from batcher._io.urls import Options, Url, is_url, shown

SUFFIXES = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def find_classes(folder: str, options: Options = None) -> list[str]:
    classes = sorted(_below_url(folder, options)) if is_url(folder) else _local_classes(folder)
    if not classes:
        raise FileNotFoundError(
            f"{shown(folder)} has no folders in it; put the images of each class in one, as in "
            f"{os.path.join(shown(folder), 'cat', '1.jpg')}"
        )
    return classes


def find_images(folder: str, options: Options = None) -> list[list[str]]:
    """The files of each class, by their paths within `folder`."""
    by_class, listed = [], _below_url(folder, options) if is_url(folder) else {}
    for name in sorted(listed) or find_classes(folder, options):
        found = sorted(listed[name] if listed else _walk(folder, name, ()))
        files = [os.path.join(inner, file) for inner, files in found for file in files]
        if not files:
            raise FileNotFoundError(
                f"the class {os.path.join(shown(folder), name)} has no file that ends in "
                f"{', '.join(SUFFIXES)}; remove it, or add its images"
            )
        by_class.append(files)
    return by_class


def _local_classes(folder: str) -> list[str]:
    names = sorted(filter(_holds_data, os.listdir(folder)))
    for name in names:
        # Skipping a class would give every later one another label.
        if not os.path.exists(path := os.path.join(folder, name)):
            raise FileNotFoundError(f"{path} is a link that leads nowhere; restore or remove it")
    return [name for name in names if os.path.isdir(os.path.join(folder, name))]


def _below_url(folder: str, options: Options) -> dict[str, list[tuple[str, list[str]]]]:
    """For each class, every file as its folder and a list that has its name if it is an image."""
    by_class: dict[str, list[tuple[str, list[str]]]] = {}
    for path in Url(folder, options).names_below():
        *folders, name = path.split("/")
        if folders and all(map(_holds_data, folders)):
            images = [name] if _is_image(name) else []
            by_class.setdefault(folders[0], []).append(("/".join(folders), images))
    return by_class


def _walk(folder: str, inner: str, above: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    """Each folder from `inner` down, with its images. `above` has the real paths on the way."""
    path = os.path.join(folder, inner)
    if (real := os.path.realpath(path)) in above:
        raise ValueError(f"{path} is a link that leads back to a folder above it; remove the link")
    with os.scandir(path) as scan:
        entries = [(entry.name, entry.is_dir()) for entry in scan]
    yield inner, sorted(name for name, is_dir in entries if not is_dir and _is_image(name))
    for name, is_dir in entries:
        if is_dir and _holds_data(name):
            yield from _walk(folder, os.path.join(inner, name), (*above, real))


def _holds_data(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not name.startswith("._")
