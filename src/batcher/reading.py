"""The functions that make a dataset of files.

`files` is a path, a glob (sorted), a list of paths, or a `Dataset` of paths (streamed, in its
order). By default rows can be reached by number. `stream=True` gives the same rows in bounded
memory, and `num_parallel_reads=k` streams them from k files in turn.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from batcher._core import Kind, survey_example
from batcher._io.files import File, as_path, find_paths, with_ranges_expanded
from batcher._io.image_folder import find_images
from batcher._io.parquet.folders import open_folders
from batcher._io.tfrecord.features import (
    DTYPES,
    Feature,
    FixedLenFeature,
    RawFeature,
    VarLenFeature,
)
from batcher._loops.base_dataset import derive, stage_of
from batcher._stages.sources.image_folder import ReadImageFolder
from batcher._stages.sources.read import ReadIndexed, ReadStream, Recipe
from batcher._stages.sources.read_paths import ReadPaths
from batcher._values.arguments import flag, integer
from batcher.dataset import Dataset
from batcher.errors import DataError

__all__ = [
    "FixedLenFeature",
    "RawFeature",
    "VarLenFeature",
    "infer_features",
    "read_csv",
    "read_fixed_length",
    "read_image_folder",
    "read_jsonl",
    "read_lines",
    "read_parquet",
    "read_tar",
    "read_tfrecord",
]


def _read(files: Any, recipe: Recipe, stream: bool, width: int, num_threads: int | None) -> Dataset:
    streams = flag("stream", stream) | (integer("num_parallel_reads", width, 1) > 1)
    if isinstance(files, Dataset):
        return derive(Dataset, ReadPaths(stage_of(files), recipe, width, num_threads), files)
    stamps = [(file.path, file.size, file.modified) for file in map(File.at, find_paths(files))]
    if streams:
        return derive(Dataset, ReadStream(recipe, width, num_threads, stamps))
    return derive(Dataset, ReadIndexed(recipe, stamps, num_threads))


def read_csv(
    files: Any,
    columns: Any = None,
    *,
    record_defaults: Any = None,
    header: bool | str = "infer",
    delimiter: str | None = None,
    skip_rows: int = 0,
    na_values: str | Iterable[str] | None = None,
    decimal: str = ".",
    date_format: str | None = None,
    encoding: str = "utf-8",
    quotechar: str | None = "infer",
    stream: bool = False,
    compression: str | None = "infer",
    num_parallel_reads: int = 1,
    num_threads: int | None = None,
) -> Dataset:
    """The rows of delimited tables, as dicts by column name or position. Needs pyarrow.

    Parameters
    ----------
    files
        A path, a glob, a list of paths, or a `Dataset` of paths.
    columns
        Another structure: a name or position is one column, a list of them is a vector, and
        tuples and dicts nest. `(["age", "fare"], "survived")` gives `(x, y)`.
    record_defaults
        The type of each column and what fills its missing cells, as in TensorFlow: a list with
        an entry for each column of the file, a dict by name, or one value for all.
    header, delimiter
        Found from the first rows, unless given. A delimiter may have several characters, and
        `" "` stands for runs of spaces and tabs.
    skip_rows
        Lines above the table, in each file. Titles above a clear header are found without it.
    na_values, decimal, date_format, encoding
        How the files spell missing values, decimal marks, dates (as `strptime` does) and text.
    quotechar
        The character that quotes cells, or None if none does. "infer" is `"`, with a warning if
        a quoted cell seems to have swallowed rows.
    stream, num_parallel_reads
        Read in bounded memory instead of loading, and from how many files in turn.
    compression
        None, "gzip", "zlib", "bz2", "xz", "zstd" or "zip". "infer" knows gzip by its first bytes,
        and the last four by those and the suffix.
    """
    layout = header, delimiter, skip_rows, na_values, decimal, date_format
    recipe = "read_csv", (columns, record_defaults, *layout, encoding, compression, quotechar)
    return _read(files, recipe, stream, num_parallel_reads, num_threads)


def read_jsonl(
    files: Any,
    columns: Any = None,
    *,
    stream: bool = False,
    compression: str | None = "infer",
    num_parallel_reads: int = 1,
    num_threads: int | None = None,
) -> Dataset:
    """The rows of JSON Lines files, which have one object on each line. Needs pyarrow.

    Types and nulls are as in `read_parquet`, and a key that a row lacks is null. A string stays
    text. See `read_csv` for the arguments.
    """
    recipe = "read_jsonl", (columns, compression)
    return _read(files, recipe, stream, num_parallel_reads, num_threads)


def read_tfrecord(
    files: Any,
    features: Mapping[str, Feature] | None = None,
    *,
    on_error: str = "raise",
    stream: bool = False,
    compression: str | None = "infer",
    num_parallel_reads: int = 1,
    num_threads: int | None = None,
) -> Dataset:
    """The records of TFRecord files: their bytes, or with `features`, dicts of those features.

    Both checksums are always checked. `on_error="skip"` warns with what was lost and goes on.
    Plain files are read in place, so they may be larger than memory. See `read_csv` for the
    arguments that all readers share.
    """
    recipe = "read_tfrecord", (features, on_error, compression)
    return _read(files, recipe, stream, num_parallel_reads, num_threads)


def read_fixed_length(
    files: Any,
    record_bytes: int | None = None,
    *,
    dtype: Any = "uint8",
    header_bytes: int = 0,
    footer_bytes: int = 0,
    hop_bytes: int | None = None,
    stream: bool = False,
    compression: str | None = "infer",
    num_parallel_reads: int = 1,
    num_threads: int | None = None,
) -> Dataset:
    """Records of `record_bytes`, each seen as `dtype`, or a vector of it, in native byte order.

    A structured dtype gives a dict of its fields. Records start `hop_bytes` apart, by default
    end to end. Plain files are read in place. See `read_csv` for the shared arguments.
    """
    layout = record_bytes, dtype, header_bytes, footer_bytes, hop_bytes
    recipe = "read_fixed_length", (*layout, compression)
    return _read(files, recipe, stream, num_parallel_reads, num_threads)


def read_lines(
    files: Any,
    *,
    skip_rows: int = 0,
    encoding: str = "utf-8",
    stream: bool = False,
    compression: str | None = "infer",
    num_parallel_reads: int = 1,
    num_threads: int | None = None,
) -> Dataset:
    """Each line as a `str`, without its line end. See `read_csv` for the arguments."""
    recipe = "read_lines", (skip_rows, encoding, compression)
    return _read(files, recipe, stream, num_parallel_reads, num_threads)


def read_parquet(
    files: Any,
    columns: Any = None,
    *,
    stream: bool = False,
    num_parallel_reads: int = 1,
    num_threads: int | None = None,
    filters: Any = None,
    int96_unit: str = "ns",
) -> Dataset:
    """The rows of Parquet files, in their own types, with lists as `Ragged`. Needs pyarrow.

    `files` may be a folder, whose `key=value` folders are columns too. An integer or bool column
    with nulls is float64. See `read_csv` for the other arguments.

    Parameters
    ----------
    filters
        The rows to keep, as pyarrow takes them: an expression, or `[("year", ">=", 2020)]`.
    int96_unit
        The unit of Spark's times: "s", "ms", "us", or "ns", which holds only 1678 to 2261.
    """
    folders: list[str] = []
    if not isinstance(files, Dataset):
        files, folders = open_folders(files)
    recipe = "read_parquet", (columns, int96_unit, filters, folders)
    return _read(files, recipe, stream, num_parallel_reads, num_threads)


def read_image_folder(folder: Any) -> Dataset:
    """`(bytes, label)` for each image under `folder`, which has a folder for each class.

    The order and the labels are those of torchvision's `ImageFolder`, and `image.class_names` lists
    the classes. A file is read when its row is due. `map_images` decodes it.
    """
    folder = os.path.abspath(as_path(folder))
    return derive(Dataset, ReadImageFolder(folder, find_images(folder)))


def read_tar(
    files: Any,
    *,
    stream: bool = False,
    compression: str | None = "infer",
    num_parallel_reads: int = 1,
    num_threads: int | None = None,
) -> Dataset:
    """The samples of WebDataset archives, as dicts by extension, with their names in `"__key__"`.

    Neighbouring files that share a name up to its first dot are a sample. `cls` is int64, `txt` is
    `str`, and the rest are `bytes`. Plain archives are read in place, and nothing is unpacked to
    disk. `files` may be a range such as `"shard-{000..099}.tar"`. See `read_csv` for the rest.
    """
    recipe = "read_tar", (compression,)
    return _read(with_ranges_expanded(files), recipe, stream, num_parallel_reads, num_threads)


def infer_features(files: Any) -> dict[str, Feature]:
    """The `features` that read every Example in `files`.

    A feature that is ever absent, or varies in length, is a `VarLenFeature`.
    """
    if isinstance(files, Dataset):
        files = files.to_arrays()
    return survey_features(find_paths(files), "infer")


def survey_features(paths: list[str], compression: str) -> dict[str, Feature]:
    kinds: dict[bytes, int] = {}
    first: dict[bytes, tuple[int, int]] | None = None
    steady: set[bytes] = set()  # the features that every record has had as the first had them
    for path in paths:
        previous = None
        for number, record in enumerate(read_tfrecord(path, stream=True, compression=compression)):
            survey = survey_example(record)
            if survey is None:
                raise DataError(f"{path}: record {number} is not a tf.train.Example")
            if survey == previous:
                continue
            if first is None:
                first, steady = survey, set(survey)
            steady, previous = {name for name in steady if survey.get(name) == first[name]}, survey
            for name, (kind, _) in survey.items():
                known = kinds[name] = kinds.get(name) or kind
                if kind and kind != known:
                    raise DataError(
                        f"{path}: record {number} has {np.dtype(DTYPES[kind]).name} in feature "
                        f"{name!r}, but earlier ones have {np.dtype(DTYPES[known]).name}"
                    )
    features: dict[str, Feature] = {}
    for name, kind in sorted(kinds.items()):
        dtype, count = (
            DTYPES[kind or Kind.BYTES_LIST],
            first[name][1] if first and name in steady else 0,
        )
        key = name.decode(errors="surrogateescape")
        # Other messages can parse as an Example. Their "keys" are messages, with tags for letters.
        if key != name.decode(errors="replace") or key.startswith(("\n", "\x12")):
            raise DataError(f"{paths[0]}: its records are not tf.train.Examples")
        features[key] = (
            FixedLenFeature([count] * (count > 1), dtype) if count else VarLenFeature(dtype)
        )
    return features
