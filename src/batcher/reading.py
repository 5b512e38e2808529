"""The functions that make a dataset of files.

`files` is a path, a glob (sorted), a list of paths, or a `Dataset` of paths (streamed, in its
order). Any of these may be URLs. By default rows can be reached by number. `stream=True` gives the
same rows in bounded memory, and `num_parallel_reads=k` streams them from k files in turn.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from batcher._core import Kind, survey_example
from batcher._io.files import as_path
from batcher._io.finding import file_at, find_paths, for_each, with_ranges_expanded
from batcher._io.image_folder import find_images
from batcher._io.parquet.folders import open_folders
from batcher._io.tfrecord.features import (
    DTYPES,
    Feature,
    FixedLenFeature,
    RawFeature,
    VarLenFeature,
)
from batcher._io.urls import Options, check_options, is_url, shown
from batcher._loops.base_dataset import derive, stage_of
from batcher._stages.sources.image_folder import ReadImageFolder
from batcher._stages.sources.read import ReadIndexed, ReadLazily, ReadStream, Recipe, Stamps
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
    "read_npy",
    "read_parquet",
    "read_tar",
    "read_tfrecord",
]


def _read(
    files: Any, recipe: Recipe, stream: bool, width: int, num_threads: int | None, options: Options
) -> Dataset:
    streams, options = _streams(stream, width), check_options(options)
    if isinstance(files, Dataset):
        stage = ReadPaths(stage_of(files), recipe, width, num_threads, options=options)
        return derive(Dataset, stage, files)
    stamps = _stamps(find_paths(files, options=options), options)
    if streams:
        return derive(Dataset, ReadStream(recipe, width, num_threads, stamps, options))
    return derive(Dataset, ReadIndexed(recipe, stamps, num_threads, options))


def _streams(stream: bool, width: int) -> bool:
    return flag("stream", stream) | (integer("num_parallel_reads", width, 1) > 1)


def _stamps(paths: list[str], options: Options) -> Stamps:
    return for_each(lambda path: file_at(path, options).stamp, paths)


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
    storage_options: Options = None,
) -> Dataset:
    """The rows of delimited tables, as dicts by column name or position. Needs pyarrow.

    Parameters
    ----------
    files
        A path, a glob, a list of paths, or a `Dataset` of paths. Paths may be URLs.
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
    storage_options
        What fsspec needs to open the URLs, such as an endpoint and keys.
    """
    layout = header, delimiter, skip_rows, na_values, decimal, date_format
    recipe = "read_csv", (columns, record_defaults, *layout, encoding, compression, quotechar)
    return _read(files, recipe, stream, num_parallel_reads, num_threads, storage_options)


def read_jsonl(
    files: Any,
    columns: Any = None,
    *,
    stream: bool = False,
    compression: str | None = "infer",
    num_parallel_reads: int = 1,
    num_threads: int | None = None,
    storage_options: Options = None,
) -> Dataset:
    """The rows of JSON Lines files, which have one object on each line. Needs pyarrow.

    Types and nulls are as in `read_parquet`, and a key that a row lacks is null. A string stays
    text. See `read_csv` for the arguments.
    """
    recipe = "read_jsonl", (columns, compression)
    return _read(files, recipe, stream, num_parallel_reads, num_threads, storage_options)


def read_tfrecord(
    files: Any,
    features: Mapping[str, Feature] | None = None,
    *,
    on_error: str = "raise",
    stream: bool = False,
    compression: str | None = "infer",
    num_parallel_reads: int = 1,
    num_threads: int | None = None,
    storage_options: Options = None,
) -> Dataset:
    """The records of TFRecord files: their bytes, or with `features`, dicts of those features.

    Both checksums are always checked. `on_error="skip"` warns with what was lost and goes on.
    Plain files are read in place, so they may be larger than memory. See `read_csv` for the
    arguments that all readers share.
    """
    recipe = "read_tfrecord", (features, on_error, compression)
    return _read(files, recipe, stream, num_parallel_reads, num_threads, storage_options)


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
    storage_options: Options = None,
) -> Dataset:
    """Records of `record_bytes`, each seen as `dtype`, or a vector of it, in native byte order.

    A structured dtype gives a dict of its fields. Records start `hop_bytes` apart, by default
    end to end. Plain files are read in place. See `read_csv` for the shared arguments.
    """
    layout = record_bytes, dtype, header_bytes, footer_bytes, hop_bytes
    recipe = "read_fixed_length", (*layout, compression)
    return _read(files, recipe, stream, num_parallel_reads, num_threads, storage_options)


def read_lines(
    files: Any,
    *,
    skip_rows: int = 0,
    encoding: str = "utf-8",
    stream: bool = False,
    compression: str | None = "infer",
    num_parallel_reads: int = 1,
    num_threads: int | None = None,
    storage_options: Options = None,
) -> Dataset:
    """Each line as a `str`, without its line end. See `read_csv` for the arguments."""
    recipe = "read_lines", (skip_rows, encoding, compression)
    return _read(files, recipe, stream, num_parallel_reads, num_threads, storage_options)


def read_parquet(
    files: Any,
    columns: Any = None,
    *,
    stream: bool = False,
    num_parallel_reads: int = 1,
    num_threads: int | None = None,
    filters: Any = None,
    int96_unit: str = "ns",
    lazy: bool = False,
    storage_options: Options = None,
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
    lazy
        Read only the footers now, and each row group when its rows are due. The rows can still be
        reached by number. Shuffle them with `block_size="chunks"`.
    """
    options, is_lazy = check_options(storage_options), flag("lazy", lazy)
    if is_lazy and (_streams(stream, num_parallel_reads) or isinstance(files, Dataset)):
        raise ValueError(
            "lazy=True reaches rows by number, so it takes no stream, num_parallel_reads or "
            "Dataset of paths; pass the files themselves, and shuffle with block_size='chunks'"
        )
    folders: list[str] = []
    if not isinstance(files, Dataset):
        files, folders = open_folders(files, options)
    recipe = "read_parquet", (columns, int96_unit, filters, folders)
    if is_lazy:
        return derive(Dataset, ReadLazily(recipe, _stamps(files, options), num_threads, options))
    return _read(files, recipe, stream, num_parallel_reads, num_threads, options)


def read_npy(files: Any, *, storage_options: Options = None) -> Dataset:
    """The rows of `.npy` files, end to end. They are mapped, so they may be larger than memory.

    All must have the same dtype and row shape. Those at URLs are loaded.
    """
    return _read(files, ("read_npy", ()), False, 1, None, storage_options)


def read_image_folder(folder: Any, *, storage_options: Options = None) -> Dataset:
    """`(bytes, label)` for each image under `folder`, which has a folder for each class.

    The order and the labels are those of torchvision's `ImageFolder`, and `image.class_names` lists
    the classes. A file is read when its row is due. `map_images` decodes it.
    """
    folder, options = as_path(folder), check_options(storage_options)
    folder = folder if is_url(folder) else os.path.abspath(folder)
    return derive(Dataset, ReadImageFolder(folder, find_images(folder, options), options))


def read_tar(
    files: Any,
    *,
    stream: bool = False,
    compression: str | None = "infer",
    num_parallel_reads: int = 1,
    num_threads: int | None = None,
    storage_options: Options = None,
) -> Dataset:
    """The samples of WebDataset archives, as dicts by extension, with their names in `"__key__"`.

    Neighbouring files that share a name up to its first dot are a sample. `cls` is int64, `txt` is
    `str`, and the rest are `bytes`. Plain archives are read in place, and nothing is unpacked to
    disk. `files` may be a range such as `"shard-{000..099}.tar"`. See `read_csv` for the rest.
    """
    recipe = "read_tar", (compression,)
    return _read(
        with_ranges_expanded(files),
        recipe,
        stream,
        num_parallel_reads,
        num_threads,
        storage_options,
    )


def infer_features(files: Any, *, storage_options: Options = None) -> dict[str, Feature]:
    """The `features` that read every Example in `files`.

    A feature that is ever absent, or varies in length, is a `VarLenFeature`.
    """
    if isinstance(files, Dataset):
        files = files.to_arrays()
    options = check_options(storage_options)
    return survey_features(find_paths(files, options=options), "infer", options)


def survey_features(
    paths: list[str], compression: str, options: Options = None
) -> dict[str, Feature]:
    kinds: dict[bytes, int] = {}
    first: dict[bytes, tuple[int, int]] | None = None
    steady: set[bytes] = set()  # the features that every record has had as the first had them
    for source in paths:
        path, previous = shown(source), None
        records = read_tfrecord(
            source, stream=True, compression=compression, storage_options=options
        )
        for number, record in enumerate(records):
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
            raise DataError(f"{shown(paths[0])}: its records are not tf.train.Examples")
        features[key] = (
            FixedLenFeature([count] * (count > 1), dtype) if count else VarLenFeature(dtype)
        )
    return features
