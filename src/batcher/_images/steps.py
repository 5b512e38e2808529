"""The steps of `map_images`. Each checks its arguments, and says what the core is to do."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._core import Action
from batcher._pickled import ByName
from batcher._values.arguments import choice, describe, integer

Size = tuple[int, int]  # A height and a width.

# No image may have more, as it is stored or after any step. Pillow warns from a little above it.
MOST_PIXELS = 80_000_000

_RESIZES = {"bilinear": Action.RESIZE_BILINEAR, "nearest": Action.RESIZE_NEAREST}


class Move(NamedTuple):
    """One thing that the core does to an image. Each action reads only its own fields."""

    action: Action
    height: int = 0  # The size that a crop or a resize gives.
    width: int = 0
    first_corner: Size = (0, 0)  # The first top and left that a crop may have. Below 0 is padding.
    corner_counts: Size = (1, 1)  # How many tops and lefts it draws from.
    reflects: bool = False  # True if its padding mirrors the image, and is not zero.
    chance: float = 0  # The probability of a flip.
    areas: tuple[float, float] = (1, 1)  # The range of a random box's share of the area.
    ratios: tuple[float, float] = (1, 1)  # The range of its width over its height.
    key: int = 0  # With a row's ticket, it decides the draws.


class Step:
    """One step of `map_images`."""

    arguments: dict[str, Any]  # These make it again, in this order.

    def __repr__(self) -> str:
        pairs = (
            f"{name}={value.tolist() if isinstance(value, np.ndarray) else value!r}"
            for name, value in self.arguments.items()
        )
        return f"{type(self).__name__}({', '.join(pairs)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return ByName.of(type(self)), tuple(self.arguments.values())


class Decode(Step):
    """Decode the bytes of a JPEG, PNG, WebP, BMP, GIF, TIFF or PPM file.

    The pixels are those of Pillow's `convert(mode)`. Needs the extra `images`.

    Parameters
    ----------
    mode
        "RGB" gives uint8 of height x width x 3, and "L" gives grey uint8 of height x width.

    Examples
    --------
    >>> from batcher import Dataset, image
    >>> red_dot = b"P6 1 1 255 " + bytes([255, 0, 0])  # a PPM file
    >>> Dataset.from_tensor_slices([red_dot]).map_images(image.Decode()).peek().tolist()
    [[[255, 0, 0]]]
    """

    def __init__(self, mode: str = "RGB") -> None:
        from batcher._images.decoding import decode

        self.mode, self.decode = choice("mode", mode, "RGB", "L"), decode
        self.channel_axes = (3,) if mode == "RGB" else ()
        self.arguments = {"mode": mode}


class Geometric(Step, ABC):
    """A step that chooses which pixel goes where."""

    size: Size | None = None  # The size of its result, if that is the same for any image.
    is_random = False

    @abstractmethod
    def moves(self, height: int, width: int) -> list[Move]:
        """What to do to an image of this size."""


class Resize(Geometric):
    """Resize each image.

    Parameters
    ----------
    size
        `(height, width)`, or one number for the shorter side, which keeps the aspect ratio.
    interpolation
        "bilinear" needs uint8, and antialiases as Pillow does. "nearest" suits masks.

    Examples
    --------
    >>> import numpy as np
    >>> from batcher import Dataset, image
    >>> pictures = Dataset.from_tensor_slices(np.zeros((1, 20, 40, 3), "uint8"))
    >>> pictures.map_images(image.Resize(10)).peek().shape
    (10, 20, 3)
    """

    def __init__(self, size: int | Sequence[int], interpolation: str = "bilinear") -> None:
        sides = _sides("size", size, (1, 2), 1)
        self.action = _RESIZES[choice("interpolation", interpolation, *_RESIZES)]
        self.shorter, self.size = sides[0], _size(sides) if len(sides) == 2 else None
        self.arguments = {"size": self.size or self.shorter, "interpolation": interpolation}

    def moves(self, height: int, width: int) -> list[Move]:
        shorter = min(height, width)
        size = self.size or (self.shorter * height // shorter, self.shorter * width // shorter)
        return [Move(self.action, *size)]


class RandomResizedCrop(Geometric):
    """Cut a random box out of each image and resize it, with torchvision's distribution.

    If ten boxes in a row do not fit, the largest central one within `ratio` is taken.

    Parameters
    ----------
    size
        The `(height, width)` of the result, or one number for both.
    scale
        The lowest and the highest share of the image's area that the box has, drawn uniformly.
    ratio
        The lowest and the highest width of the box over its height, drawn log-uniformly.
    interpolation
        As in `Resize`.

    Examples
    --------
    >>> import numpy as np
    >>> from batcher import Dataset, image
    >>> pictures = Dataset.from_tensor_slices(np.zeros((1, 20, 40, 3), "uint8"))
    >>> pictures.map_images(image.RandomResizedCrop(16), seed=0).peek().shape
    (16, 16, 3)
    """

    is_random = True
    size: Size

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
    ) -> None:
        self.size, self.scale, self.ratio = (
            _size(size),
            _range("scale", scale),
            _range("ratio", ratio),
        )
        if not self.ratio[0]:
            raise ValueError(f"ratio must be positive, got {self.ratio}")
        self.action = _RESIZES[choice("interpolation", interpolation, *_RESIZES)]
        self.arguments = {"size": self.size, "scale": self.scale, "ratio": self.ratio}
        self.arguments["interpolation"] = interpolation

    def moves(self, height: int, width: int) -> list[Move]:
        box = Move(Action.CROP_RANDOM_BOX, areas=self.scale, ratios=self.ratio)
        return [box, Move(self.action, *self.size)]


class CenterCrop(Geometric):
    """Cut out the middle of each image.

    Parameters
    ----------
    size
        `(height, width)`, or one number for both. A smaller image is padded with zeros.

    Examples
    --------
    >>> import numpy as np
    >>> from batcher import Dataset, image
    >>> pictures = Dataset.from_tensor_slices(np.arange(16).reshape(1, 4, 4))
    >>> pictures.map_images(image.CenterCrop(2)).peek().tolist()
    [[5, 6], [9, 10]]
    """

    size: Size

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = _size(size)
        self.arguments = {"size": self.size}

    def moves(self, height: int, width: int) -> list[Move]:
        # An odd margin is split as torchvision splits it, which rounds a half to the even side.
        margins = height - self.size[0], width - self.size[1]
        top, left = (round(each / 2) if each > 0 else -(-each // 2) for each in margins)
        return [Move(Action.CROP, *self.size, (top, left))]


class RandomCrop(Geometric):
    """Cut a box out of each image, at any place with equal chance.

    Parameters
    ----------
    size
        `(height, width)`, or one number for both.
    padding
        The pixels to add around the image first: one number, `(sides, top and bottom)` or `(left,
        top, right, bottom)`.
    padding_mode
        "constant" pads with zeros, and "reflect" with a mirror image without the edge.

    Examples
    --------
    >>> import numpy as np
    >>> from batcher import Dataset, image
    >>> pictures = Dataset.from_tensor_slices(np.arange(16).reshape(1, 4, 4))
    >>> pictures.map_images(image.RandomCrop(2), seed=0).peek().tolist()
    [[10, 11], [14, 15]]
    """

    is_random = True
    size: Size

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = 0,
        padding_mode: str = "constant",
    ) -> None:
        given = _sides("padding", 0 if padding is None else padding, (1, 2, 4), 0)
        self.size, self.padding = _size(size), (given * 4)[:4]
        self.reflects = choice("padding_mode", padding_mode, "constant", "reflect") == "reflect"
        self.arguments = {"size": self.size, "padding": given[0] if len(given) == 1 else given}
        self.arguments["padding_mode"] = padding_mode

    def moves(self, height: int, width: int) -> list[Move]:
        left, top, right, bottom = self.padding
        padded = top + height + bottom, left + width + right
        corner_counts = padded[0] - self.size[0] + 1, padded[1] - self.size[1] + 1
        if min(corner_counts) < 1:
            raise ValueError(
                f"RandomCrop cannot cut {self.size} out of {padded}, the height and width with "
                "padding; resize first, or pad more"
            )
        return [Move(Action.CROP, *self.size, (-top, -left), corner_counts, self.reflects)]


class RandomFlip(Geometric):
    is_random = True
    action: Action
    p: float

    def __init__(self, p: float = 0.5) -> None:
        if not isinstance(p, Real):
            raise TypeError(f"p must be a probability, got {describe(p)}")
        if not 0 <= p <= 1:
            raise ValueError(f"p must be from 0 to 1, got {p}")
        self.p = float(p)
        self.arguments = {"p": self.p}

    def moves(self, height: int, width: int) -> list[Move]:
        return [Move(self.action, chance=self.p)]


class RandomHorizontalFlip(RandomFlip):
    """Swap left and right in images chosen at random.

    Parameters
    ----------
    p
        The probability that an image is flipped.

    Examples
    --------
    >>> from batcher import Dataset, image
    >>> pictures = Dataset.from_tensor_slices([[[1, 2], [3, 4]]])
    >>> pictures.map_images(image.RandomHorizontalFlip(p=1)).peek().tolist()
    [[2, 1], [4, 3]]
    """

    action = Action.FLIP_HORIZONTALLY


class RandomVerticalFlip(RandomFlip):
    """Swap top and bottom in images chosen at random.

    Parameters
    ----------
    p
        The probability that an image is flipped.

    Examples
    --------
    >>> from batcher import Dataset, image
    >>> pictures = Dataset.from_tensor_slices([[[1, 2], [3, 4]]])
    >>> pictures.map_images(image.RandomVerticalFlip(p=1)).peek().tolist()
    [[3, 4], [1, 2]]
    """

    action = Action.FLIP_VERTICALLY


class ChannelsFirst(Step):
    """Reorder each image to channels x height x width, as PyTorch has images.

    An image without an axis of channels gets one.

    Examples
    --------
    >>> import numpy as np
    >>> from batcher import Dataset, image
    >>> pictures = Dataset.from_tensor_slices(np.zeros((1, 20, 40, 3), "uint8"))
    >>> pictures.map_images(image.ChannelsFirst()).peek().shape
    (3, 20, 40)
    """

    def __init__(self) -> None:
        self.arguments = {}


class Normalize(Step):
    """Compute `(x / 255 - mean) / std` in float32, with no 255 for images of floats.

    The result has the bits of `Dataset.cast` with `scale=1 / (255 * std)` and `offset=-mean / std`.

    Parameters
    ----------
    mean, std
        One number, or one for each channel.

    Examples
    --------
    >>> import numpy as np
    >>> from batcher import Dataset, image
    >>> pictures = Dataset.from_tensor_slices(np.array([[[0, 255]]], "uint8"))
    >>> pictures.map_images(image.Normalize(mean=0.5, std=0.5)).peek()
    array([[-1.,  1.]], dtype=float32)
    """

    def __init__(self, mean: float | Sequence[float], std: float | Sequence[float]) -> None:
        self.mean, self.std = _by_channel("mean", mean), _by_channel("std", std)
        if not self.std.all():
            raise ValueError(f"std must not be zero, got {self.std.tolist()}")
        if len({len(self.mean), len(self.std)} - {1}) > 1:
            raise ValueError(
                f"mean has {len(self.mean)} values and std {len(self.std)}; give each one, or one "
                "for each channel"
            )
        self.arguments = {"mean": self.mean, "std": self.std}


def check_pixels(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise ValueError(
            f"{height} x {width} pixels are more than the limit of {MOST_PIXELS:,}; use a smaller "
            "image or size"
        )


def _sides(name: str, value: Any, counts: tuple[int, ...], lowest: int) -> tuple[int, ...]:
    values = list(value) if np.ndim(value) else [value]
    if len(values) not in counts:
        wanted = " or ".join(map(str, counts))
        raise ValueError(f"{name} must have {wanted} integers, got {describe(value)}")
    return tuple(integer(name, each, lowest, MOST_PIXELS) for each in values)


def _size(value: Any) -> Size:
    sides = _sides("size", value, (1, 2), 1)
    check_pixels(sides[0], sides[-1])
    return sides[0], sides[-1]


def _range(name: str, value: Any) -> tuple[float, float]:
    if np.shape(value) != (2,) or not all(isinstance(each, Real) for each in value):
        raise TypeError(f"{name} must be a lowest and a highest number, got {describe(value)}")
    low, high = map(float, value)
    if not 0 <= low <= high < math.inf:
        raise ValueError(f"{name} must be finite, not negative and in rising order, got {value}")
    return low, high


def _by_channel(name: str, value: Any) -> NDArray[Any]:
    array = np.array(value)
    if array.dtype.kind not in "iuf" or not 0 < array.size == max(array.shape, default=1):
        raise TypeError(f"{name} must be a number, or one for each channel, got {describe(value)}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, got {array.tolist()}")
    return array.astype(array.dtype if array.dtype.kind == "f" else float).reshape(-1)
