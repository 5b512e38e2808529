"""From the bytes of an image file to pixels, by libraries that work without the GIL.

Pillow's result is the one that counts. simplejpeg gives the same pixels for the usual JPEGs, from
the same libjpeg-turbo, and spares two copies of them. What it cannot read is left to Pillow.
"""

from __future__ import annotations

import io
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._images.steps import MOST_PIXELS, check_pixels
from batcher.errors import DataError

try:
    import simplejpeg
    from PIL import Image
except ImportError as error:
    raise ImportError(
        "decoding images needs Pillow and simplejpeg: pip install pillow simplejpeg, "
        "or pip install 'numpy-batcher[images]'"
    ) from error

# Pillow knows more, but some of those formats run other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
JPEG_START = b"\xff\xd8\xff"
# After these warnings libjpeg makes up the rest of the pixels, which Pillow would hand out.
_LOST_PIXELS = ("premature end of data segment", "bad Huffman code", "instead of RST")


def decode(data: bytes, mode: str) -> NDArray[Any]:
    """The pixels of `data`. Whatever is wrong with it is a `DataError`."""
    if not data:
        raise DataError(
            "it has no bytes, like an empty file, a Hugging Face image that is only a path, or a "
            "row that fills a last batch whose mask a function has hidden"
        )
    try:
        pixels = _with_simplejpeg(data, mode) if data.startswith(JPEG_START) else None
        return _with_pillow(data, mode) if pixels is None else pixels
    except Image.UnidentifiedImageError:
        raise DataError(
            f"its {len(data)} bytes, which start with {data[:12]!r}, are not a sound file in any "
            f"of the formats {', '.join(FORMATS)}"
        ) from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise DataError(f"it has more pixels than the limit of {MOST_PIXELS:,}") from None
    except (MemoryError, Warning):
        raise
    except Exception as error:  # Pillow raises errors of many types for a damaged file.
        raise DataError(f"it cannot be decoded: {error}") from None


def _with_simplejpeg(data: bytes, mode: str) -> NDArray[Any] | None:
    """The pixels, or None if they are left to Pillow. Damage that Pillow would hide is raised."""
    try:
        height, width, stored, _ = simplejpeg.decode_jpeg_header(data)
        if height * width > MOST_PIXELS:
            return None
        wanted = "GRAY" if (stored, mode) == ("Gray", "L") else "RGB"
        pixels: NDArray[Any] = simplejpeg.decode_jpeg(data, wanted)
    except (KeyError, ValueError) as error:  # It has no name for some kinds of subsampling.
        if any(words in str(error) for words in _LOST_PIXELS):
            raise
        return None
    if stored in ("CMYK", "YCCK"):  # The two libraries turn these into RGB in different ways.
        return None
    if wanted == "GRAY":
        return pixels[..., 0]
    return pixels if mode == "RGB" else np.asarray(Image.fromarray(pixels).convert(mode))


def _with_pillow(data: bytes, mode: str) -> NDArray[Any]:
    with Image.open(io.BytesIO(data), formats=FORMATS) as image:
        check_pixels(image.height, image.width)
        if image.mode == "F" or (image.mode.startswith("I") and np.asarray(image).max() > 255):
            warnings.warn(
                "a grey image has floats or values above 255, which Decode cuts to uint8 as Pillow "
                "does; to keep them, decode such files in map",
                stacklevel=2,
            )
        image.load()
        image.info.pop("transparency", None)  # It is dropped anyway, and Pillow would warn.
        return np.asarray(image if image.mode == mode else image.convert(mode))
