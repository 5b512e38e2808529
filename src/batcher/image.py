"""The steps of `Dataset.map_images`, which have torchvision's names and arguments.

They go in this order: `Decode`; any crops, resizes and flips; `ChannelsFirst`; `Normalize`.

>>> import numpy as np
>>> from batcher import Batcher, image
>>> pictures = np.zeros((10, 32, 32, 3), np.uint8)
>>> steps = image.RandomCrop(24), image.ChannelsFirst(), image.Normalize(0.5, 0.25)
>>> batch = Batcher(pictures, 4).map_images(*steps, seed=0).peek()
>>> batch.shape, float(batch.max())
((4, 3, 24, 24), -2.0)
"""

from __future__ import annotations

from typing import Any

from batcher._images.steps import (
    CenterCrop,
    ChannelsFirst,
    Decode,
    Normalize,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)
from batcher._io.files import as_path
from batcher._io.image_folder import find_classes
from batcher._io.urls import Options, check_options

__all__ = [
    "CenterCrop",
    "ChannelsFirst",
    "Decode",
    "Normalize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "class_names",
]


def class_names(folder: Any, *, storage_options: Options = None) -> list[str]:
    """List the classes of `read_image_folder`, in which a label is a position in this list.

    Parameters
    ----------
    folder, storage_options
        As in `read_image_folder`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from batcher import image
    >>> for name in ("dog", "cat"):
    ...     Path("pets", name).mkdir(parents=True)
    >>> image.class_names("pets")
    ['cat', 'dog']
    """
    return find_classes(as_path(folder), check_options(storage_options))
