"""`x.astype(dtype) * scale + offset`, as numpy computes it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._core import aligned_empty
from batcher._values.arguments import describe
from batcher._values.bfloat16 import is_bfloat16

# The kernel's inner loop runs over at least this many items, or over a whole row.
SHORTEST_PERIOD = 1024


class Scaling:
    """The arguments of one `cast`."""

    def __init__(self, dtype: Any, scale: Any = 1, offset: Any = 0) -> None:
        self.dtype = np.dtype(dtype)
        self.scales = self.dtype in (np.float32, np.float64) or is_bfloat16(self.dtype)
        self.scale, self.offset = self._factor("scale", scale), self._factor("offset", offset)
        if not self.scales and (np.any(self.scale != 1) or np.any(self.offset != 0)):
            raise ValueError(
                f"scale and offset need float32, float64 or bfloat16, got {self.dtype}"
            )

    @staticmethod
    def exact(dtype: np.dtype[Any]) -> Scaling:
        """A scaling that is `astype` alone. Adding an offset of 0 would lose a negative zero."""
        scaling = Scaling(dtype)
        scaling.scales = False
        return scaling

    def _factor(self, name: str, value: Any) -> NDArray[Any]:
        array = np.asarray(value)
        if array.dtype.kind not in "biuf" and not is_bfloat16(array.dtype):
            raise TypeError(
                f"{name} must be a real number or an array of them, got {describe(value)}"
            )
        return array.astype(self.dtype if self.scales else array.dtype)

    def check(self, shape: Sequence[int | None], name: str) -> None:
        """Raise unless this applies to rows of `shape`."""
        for argument, factor in (("scale", self.scale), ("offset", self.offset)):
            pairs = zip(factor.shape[::-1], shape[::-1], strict=False)
            if factor.ndim > len(shape) or any(n not in (1, length) for n, length in pairs):
                raise ValueError(
                    f"{argument} of shape {factor.shape} does not broadcast against a row of "
                    f"{name}, which has shape {tuple(shape)}"
                )

    def periodic(self, shape: tuple[int, ...]) -> list[NDArray[Any]]:
        """The scale and offset of the first items of a row, after which they repeat."""
        axes = min(len(shape), max(self.scale.ndim, self.offset.ndim))
        period = shape[len(shape) - axes :]
        repeats = -(-min(SHORTEST_PERIOD, math.prod(shape)) // math.prod(period))
        factors = self._trailing(axes)
        return [np.tile(np.broadcast_to(each, period).ravel(), repeats) for each in factors]

    def _trailing(self, axes: int) -> list[NDArray[Any]]:
        """The scale and offset with at most `axes` axes.

        Only leading axes of length one are dropped, which the flat values of ragged rows do not
        have.
        """
        return [
            each.reshape(each.shape[max(0, each.ndim - axes) :])
            for each in (self.scale, self.offset)
        ]

    def __call__(self, value: NDArray[Any]) -> NDArray[Any]:
        """`value`, cast and scaled into a new array."""
        result = aligned_empty(value.shape, self.dtype)
        try:
            np.copyto(result, value, casting="unsafe")
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"cannot cast a column of {value.dtype} to {self.dtype}: {error}"
            ) from None
        if self.scales:
            scale, offset = self._trailing(result.ndim)
            result *= scale
            result += offset
        return result
