"""The steps of one `map_images` as a whole, and the transform that they are for each image."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Spec
from batcher._columns.dense import DENSE
from batcher._columns.scaling import Scaling
from batcher._core import Action, ImageTransform
from batcher._images.steps import (
    ChannelsFirst,
    Decode,
    Geometric,
    Move,
    Normalize,
    Step,
    check_pixels,
)
from batcher._values.arguments import describe
from batcher._values.arrays import to_numpy
from batcher._values.bfloat16 import is_bfloat16
from batcher._values.seeds import derive_key

UINT8 = np.dtype(np.uint8)
_ORDER = Decode, Geometric, ChannelsFirst, Normalize
# Transforms are kept for this many sizes of image.
KEPT_TRANSFORMS = 256
# An image 1 or 3 pixels high, with a width and channels of at least this many, is hardly meant.
LIKELY_SIDE = 16
# A mean and a deviation above this are meant as levels of uint8, and not as shares of 255.
LIKELY_LEVELS = 10


class Pipeline:
    """Steps that are in a valid order."""

    def __init__(self, steps: Sequence[Step]) -> None:
        _check_order(steps)
        self.decode = steps[0] if isinstance(steps[0], Decode) else None
        self.geometry = [step for step in steps if isinstance(step, Geometric)]
        self.channels_first = any(isinstance(step, ChannelsFirst) for step in steps)
        self.normalize = steps[-1] if isinstance(steps[-1], Normalize) else None
        self.is_random = any(step.is_random for step in self.geometry)
        self.keys = _keys_of(self.geometry)
        # Only then does the work on one image outweigh handing it to another thread.
        self.is_slow = bool(self.decode) or any(
            step.arguments.get("interpolation") == "bilinear" for step in steps
        )

    @lru_cache(KEPT_TRANSFORMS)  # noqa: B019, as a pipeline is small and holds no data.
    def transform_for(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Transform:
        return Transform(self, shape, dtype)

    def result_of(self, source: Spec | None) -> Spec | None:
        """The spec of the images that the rows of a column become, if it is the same for all."""
        if self.decode is None:
            if source is None or source.dtype == object:
                return None
            _check_pixel_type(len(source.shape), source.dtype)
            if source.kind is not DENSE:
                return None
            return self.transform_for(source.shape, source.dtype).result
        if (
            source
            and source.dtype.kind not in "OS"
            and (len(source.shape), source.dtype) != (1, UINT8)
        ):
            raise TypeError(
                f"Decode needs bytes, but the rows are {source}; leave it out for pixels"
            )
        smallest = self.smallest_result((), UINT8)  # It raises if the steps fit no image.
        return smallest if any(step.size for step in self.geometry) else None

    def smallest_result(self, channel_axes: tuple[int, ...], dtype: np.dtype[Any]) -> Spec:
        """The spec that the steps give any image of this type, or if sizes vary, one of a pixel."""
        if self.decode is not None:
            channel_axes, dtype = self.decode.channel_axes, UINT8
        # What comes before the last step that gives one size has no say in the result.
        fixed = [(at, step.size) for at, step in enumerate(self.geometry) if step.size]
        at, size = fixed[-1] if fixed else (len(self.geometry), (1, 1))
        return Transform(self, (*size, *channel_axes), dtype, first_step=at + 1).result

    def draws_like(self, other: Pipeline) -> bool:
        """Whether, with one seed, some step of each would draw the same."""
        pairs = zip(self.geometry, self.keys, strict=True)
        return any(step.is_random and key in other.keys for step, key in pairs)

    def __call__(self, value: Any, ticket: int, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """What one image becomes."""
        if self.decode is None:
            pixels = _as_pixels(value)
        else:
            pixels = self.decode.decode(_as_bytes(value), self.decode.mode)
        return self.transform_for(pixels.shape, pixels.dtype)(pixels, ticket, out)


class Transform:
    """What a pipeline does to pixels of one shape and dtype.

    `moved` is their spec after all but `Normalize`, and `scaling` is that step's cast. The steps of
    the geometry before `first_step` are left out.
    """

    def __init__(
        self, pipeline: Pipeline, shape: tuple[int, ...], dtype: np.dtype[Any], first_step: int = 0
    ) -> None:
        _check_pixel_type(len(shape), dtype)
        if not first_step:
            _check_shape(shape)
        self.source_shape = (*shape, 1)[:3]
        size, self.channels = shape[:2], self.source_shape[2]
        self.moves: list[Move] = []
        for step, key in zip(
            pipeline.geometry[first_step:], pipeline.keys[first_step:], strict=True
        ):
            self.moves += [move._replace(key=key) for move in step.moves(*size)]
            size = (last.height, last.width) if (last := self.moves[-1]).height else size
            check_pixels(*size)
        if dtype != UINT8 and any(move.action == Action.RESIZE_BILINEAR for move in self.moves):
            raise TypeError(
                f"bilinear resizing needs uint8, got {dtype}; resize before any cast, or pass "
                "interpolation='nearest'"
            )
        self.channels_first = pipeline.channels_first
        moved = (self.channels, *size) if self.channels_first else (*size, *shape[2:])
        self.moved = Spec(moved, dtype, DENSE)
        self.scaling = self._normalizing(pipeline.normalize) if pipeline.normalize else None
        self.result = self.moved._replace(dtype=self.scaling.dtype) if self.scaling else self.moved

    def _normalizing(self, step: Normalize) -> Scaling:
        if not {len(step.mean), len(step.std)} <= {1, self.channels}:
            raise ValueError(
                f"{step} does not fit images of {self.channels} channel(s); give it one value, or "
                "one for each channel"
            )
        if self.moved.dtype == UINT8 and min(step.mean.min(), step.std.min()) > LIKELY_LEVELS:
            warnings.warn(
                f"{step} divides uint8 by 255 first, so its values should be from 0 to 1; divide "
                "them by 255",
                stacklevel=2,
            )
        is_float = self.moved.dtype.kind == "f" or is_bfloat16(self.moved.dtype)
        factors = 1 / (step.std if is_float else 255 * step.std), -step.mean / step.std
        shape = (-1, 1, 1) if self.channels_first else (-1,)
        return Scaling(np.float32, *(each.reshape(shape) for each in factors))

    def native(self, scaling: Scaling | None) -> ImageTransform:
        """The core's transform, which also applies a `scaling` that it `fuses`."""
        factors = None if scaling is None else (scaling.scale.ravel(), scaling.offset.ravel())
        dtype = self.moved.dtype
        return ImageTransform(self.moves, self.source_shape, dtype, self.channels_first, factors)

    def fuses(self, scaling: Scaling) -> bool:
        """Whether `scaling` makes float32 of uint8, and treats all pixels of a channel alike."""
        if self.moved.dtype != UINT8 or scaling.dtype != np.float32 or not scaling.scales:
            return False
        channel_axis = -3 if self.channels_first else -1 if len(self.moved.shape) == 3 else None
        return all(
            length == 1 or axis == channel_axis
            for factor in (scaling.scale, scaling.offset)
            for axis, length in enumerate(factor.shape, -factor.ndim)
        )

    @cached_property
    def _in_one_pass(self) -> ImageTransform | None:
        return None if self.scaling and not self.fuses(self.scaling) else self.native(self.scaling)

    def __call__(self, pixels: NDArray[Any], ticket: int, out: NDArray[Any] | None) -> NDArray[Any]:
        """`out` may be given for uint8, whose result is always made in one pass."""
        native = self._in_one_pass
        if out is None:
            spec = self.result if native else self.moved
            out = np.empty(tuple(filter(None, spec.shape)), spec.dtype)
        (native or self.native(None))(np.ascontiguousarray(pixels), out, ticket)
        return self.scaling(out) if self.scaling and not native else out


def _check_order(steps: Sequence[Step]) -> None:
    if not steps:
        raise ValueError("map_images needs at least one step from batcher.image")
    previous = -1
    for step in steps:
        place = next((at for at, kind in enumerate(_ORDER) if isinstance(step, kind)), None)
        if place is None:
            remedy = "unpack a list with *, and call your own functions in map"
            if isinstance(step, type) and issubclass(step, Step):
                remedy = f"call it, as in {step.__name__}()"
            raise TypeError(f"a step must come from batcher.image, got {describe(step)}; {remedy}")
        if place < previous or (place == previous and not isinstance(step, Geometric)):
            raise ValueError(
                f"{type(step).__name__} is out of order; the steps go Decode, then any crops, "
                "resizes and flips, then ChannelsFirst, then Normalize"
            )
        previous = place


def _keys_of(geometry: Sequence[Geometric]) -> list[int]:
    """A step's draws depend only on its class and on how many of that class come before it.

    So a mask draws what its image does, whatever other steps either has. The keys may never change.
    """
    keys, seen = [], Counter[str]()
    for name in (type(step).__name__ for step in geometry):
        keys.append(derive_key(name, seen[name]))
        seen[name] += 1
    return keys


def _check_pixel_type(axes: int, dtype: np.dtype[Any]) -> None:
    if axes not in (2, 3) or not (dtype.kind in "biufc" or is_bfloat16(dtype)):
        raise TypeError(
            "an image must be numbers of height x width x channels, or of height x width, got "
            f"{axes} axes of {dtype}; reshape flat rows, and start with image.Decode() for bytes"
        )


def _check_shape(shape: tuple[int, ...]) -> None:
    if not all(shape):
        raise ValueError(f"an image of shape {shape} has no pixels")
    check_pixels(*shape[:2])
    if len(shape) == 3 and shape[0] in (1, 3) and min(shape[1:]) >= LIKELY_SIDE:
        warnings.warn(
            f"images of shape {shape} are read as height x width x channels; if channels come "
            "first, pass images.transpose(0, 2, 3, 1), which copies nothing",
            stacklevel=2,
        )


def _as_pixels(value: Any) -> NDArray[Any]:
    pixels = to_numpy(value, "the image")
    if pixels is None:
        remedy = "start with image.Decode()" if isinstance(value, bytes) else "make it one in map"
        raise TypeError(f"an image must be an array, got {describe(value)}; {remedy}")
    return pixels


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if hasattr(value, "read_bytes"):  # It is a `Path`, or a file at a URL.
        return bytes(value.read_bytes())
    is_vector = isinstance(value, np.ndarray) and (value.ndim, value.dtype) == (1, UINT8)
    if is_vector or isinstance(value, bytearray | memoryview):
        return bytes(value)
    raise TypeError(
        f"Decode needs the bytes of a file, got {describe(value)}; for a Hugging Face image, "
        "choose the column 'image.bytes', and for a file name, give a pathlib.Path"
    )
