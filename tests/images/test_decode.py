"""Decoding gives Pillow's pixels, from any source of bytes, and names what is damaged."""

import io
import itertools
import struct
import subprocess
import sys
import threading
import tracemalloc
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import TESTS, assert_fresh, assert_same, naming, run_python, streamed
from pictures import encoded, noise, numbered_files, transformed
from PIL import Image

import batcher
from batcher import Batcher, DataError, Dataset, Ragged
from batcher.image import CenterCrop, ChannelsFirst, Decode, Normalize, Resize

PIXELS = noise(37, 50, 3)
PICTURE = Image.fromarray(PIXELS)
WITH_ALPHA = Image.fromarray(noise(37, 50, 4))
JPEG = encoded(PIXELS, "JPEG")


def png(width, height, depth, colour_type, lines):
    """Pillow cannot write every kind, nor a header that claims more than the file holds."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + line.tobytes() for line in lines))
    chunks = b"IHDR" + header, b"IDAT" + data, b"IEND"
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def jpeg_claiming(side):
    at = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:at] + struct.pack(">HH", side, side) + JPEG[at + 4 :]


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(PIXELS, "JPEG", exif=exif)


FILES = {
    **{f"JPEG, subsampling {n}": encoded(PIXELS, "JPEG", subsampling=n) for n in range(3)},
    **{f"JPEG of {n} x {n}": encoded(PIXELS[:n, :n], "JPEG") for n in (1, 2, 5)},
    **{f"{mode} JPEG": encoded(PICTURE.convert(mode), "JPEG") for mode in ("L", "CMYK")},
    "progressive JPEG": encoded(PIXELS, "JPEG", progressive=True),
    "JPEG that is not YCbCr": encoded(PIXELS, "JPEG", keep_rgb=True),
    "JPEG with an orientation": turned(),
    "JPEG with stray bytes": JPEG.replace(b"\xff\xda", b"\0\0\0\xff\xda") + b"trailer",
    **{f"{mode} PNG": encoded(PICTURE.convert(mode)) for mode in ("RGB", "L", "P", "1")},
    **{f"{mode} PNG": encoded(WITH_ALPHA.convert(mode)) for mode in ("RGBA", "LA")},
    "palette PNG with alpha": encoded(WITH_ALPHA.quantize(16)),
    "16-bit colour PNG": png(50, 37, 16, 2, PIXELS.astype(">u2") * np.array(251, ">u2")),
    "16-bit grey PNG": encoded(PIXELS[..., 0].astype("u2")),
    "WebP with alpha": encoded(WITH_ALPHA, "WEBP"),
    **{name: encoded(PIXELS, name) for name in ("WEBP", "BMP", "GIF", "TIFF", "PPM")},
}
DAMAGED = {
    "empty": b"",
    "text": b"<html>Not found</html>",
    "a start alone": JPEG[:3],
    "half a JPEG": JPEG[: len(JPEG) // 2],
    "a JPEG with a hole": JPEG[:800] + JPEG[-2:],
    "half a PNG": FILES["RGB PNG"][:2000],
    "half a WebP": FILES["WEBP"][:300],
    "half a BMP": FILES["BMP"][:3000],
    "another format": encoded(PIXELS, "PCX"),
}


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("name", FILES)
def test_decoding_gives_the_pixels_of_pillow(name, mode):
    picture = Image.open(io.BytesIO(FILES[name]))
    picture = picture.convert("RGBA") if picture.mode == "P" else picture
    assert_same(transformed([FILES[name]], Decode(mode))[0], np.asarray(picture.convert(mode)))


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("name", ["JPEG, subsampling 2", "L JPEG", "CMYK JPEG"])
def test_no_kind_of_jpeg_that_breaks_off_is_filled_up(name, mode):
    with pytest.raises(DataError, match="premature end"):
        transformed([FILES[name][:-300] + FILES[name][-2:]], Decode(mode))


def test_grey_values_that_are_clipped_get_a_warning():
    with pytest.warns(UserWarning, match="above 255"):
        pixels = transformed([encoded(np.array([[7, 60_000]], "u2"))], Decode("L"))
    assert pixels.tolist() == [[[7, 255]]]
    with pytest.warns(UserWarning, match="floats"):
        transformed([encoded(np.full((2, 2), 0.5, "f4"), "TIFF")], Decode())


@pytest.mark.parametrize("steps", [(), (Resize((4, 4)),)], ids=["any size", "one size"])
@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_image_is_an_error_that_names_its_row_after_the_batches_before(name, steps):
    loop = iter(Batcher([JPEG] * 5 + [DAMAGED[name], JPEG], 2).map_images(Decode(), *steps))
    assert [len(next(loop)), len(next(loop))] == [2, 2]
    with pytest.raises(DataError, match=naming("row 5", "on_error")):
        next(loop)


@pytest.mark.parametrize("side", [9000, 12_000, 60_000])
@pytest.mark.parametrize("claiming", [jpeg_claiming, lambda n: png(n, n, 8, 2, [])])
def test_too_many_pixels_are_refused_before_memory_is_taken(claiming, side):
    rows = Dataset.from_tensor_slices([claiming(side)]).map_images(Decode(), Resize(8))
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=naming("row 0", "limit", "80,000,000")):
            rows.peek()
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("value", "steps", "words"),
    [
        ("cat.jpg", [Decode()], "bytes Path"),
        (None, [Decode()], "bytes None"),
        (JPEG, [Resize(4)], "Decode"),
        (np.zeros(5), [Resize(4)], "height"),
    ],
    ids=["name", "null", "bytes", "vector"],
)
def test_a_row_that_is_no_image_is_named(value, steps, words):
    with pytest.raises(TypeError, match=naming("row 0", *words.split())):
        streamed([value]).map_images(*steps).peek()


def sources(files, folder):
    """Datasets that have `files` in the column "file"."""
    table = pa.table({"image": [{"bytes": each, "path": None} for each in files]})
    pq.write_table(table, folder / "images.parquet")
    batcher.write_tfrecord(folder / "images.tfrecord", {"file": files})
    features = {"file": batcher.FixedLenFeature([], bytes)}
    paths = [folder / f"{row}.png" for row in range(len(files))]
    for path, content in zip(paths, files, strict=True):
        path.write_bytes(content)
    vectors = Ragged.from_rows(np.frombuffer(each, "u1") for each in files)
    yield Dataset.from_table(table, {"file": "image.bytes"})
    yield Dataset.from_tensor_slices({"file": vectors})
    yield streamed([{"file": path} for path in paths])
    for stream in False, True:
        yield batcher.read_parquet(
            folder / "images.parquet", {"file": "image.bytes"}, stream=stream
        )
        yield batcher.read_tfrecord(folder / "images.tfrecord", features, stream=stream)


def test_bytes_may_come_from_tables_records_and_paths(tmp_path):
    for rows in sources(numbered_files(11), tmp_path):
        loader = Batcher(rows, 4).map_images(Decode(), CenterCrop(2), column="file")
        images = np.concatenate([batch["file"] for batch in loader])
        assert_same(images, np.broadcast_to(np.arange(11, dtype="u1"), (3, 2, 2, 11)).T)


def test_large_batches_are_fresh_and_are_never_written_over():
    files = numbered_files(22)
    loader = Batcher(files, 4, pad_last=True)
    batches = list(
        loader.map_images(Decode(), Resize((208, 208)), ChannelsFirst(), Normalize(0, 1))
    )
    images = np.concatenate([images for images, _ in batches])
    values = np.float32([*range(22), 0, 0]) * np.float32(1 / 255)
    assert_same(images, np.broadcast_to(values, (208, 208, 3, 24)).T)
    for (one, _), (other, _) in itertools.pairwise(batches):
        assert_fresh(one, other)


def test_a_loop_decodes_only_its_own_rows_and_a_few_batches_ahead():
    asked = []
    rows = Dataset.range(10**9).map(lambda row: asked.append(row) or JPEG)
    loader = Batcher(rows, 8, rank=1, world_size=4).map_images(Decode(), Resize((256, 256)))
    before = threading.active_count()
    with iter(loader) as loop:
        next(loop)
    assert {row // 8 % 4 for row in asked} == {1}
    assert len(asked) < 1000
    assert threading.active_count() <= before


@pytest.mark.memory
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_long_loop_holds_a_few_batches():
    program = """if True:
        import re
        from batcher import Batcher, image
        from pictures import numbered_files
        def peak():
            return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) >> 10
        steps = image.Decode(), image.Resize((209, 209)), image.Normalize(0, 1)
        loader = Batcher(numbered_files(16) * 100, 16).map_images(*steps, num_threads=2)
        before = peak()
        assert sum(map(len, loader)) == 1600
        print(peak() - before)
    """
    assert int(run_python("-c", program)) < 8 * 8  # A batch has 8 MB.


def test_without_the_extra_only_decode_is_missing():
    program = """if True:
        import sys
        sys.modules["PIL"] = sys.modules["simplejpeg"] = None
        import numpy as np
        from batcher import Batcher, image
        print(Batcher(np.ones((1, 4, 4), "u1"), 1).map_images(image.Resize(2)).peek().shape)
        image.Decode()
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.strip() == "(1, 2, 2)"
    assert "pip install 'numpy-batcher[images]'" in done.stderr.splitlines()[-1]


def test_the_example_stops_at_its_bad_file_and_goes_on_without_it():
    printed = run_python(TESTS.parent / "examples" / "jpeg_folder.py")
    assert "heron/12.jpg" in printed
    assert "99 images in batches of" in printed
