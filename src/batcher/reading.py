"""The functions that make a dataset of files.

`files` is a path, a glob (sorted), a list of paths, or a `Dataset` of paths (streamed, in its
order). Any of these may be URLs. By default any row can be fetched by its position. `stream=True`
gives the same rows in bounded memory, and `num_parallel_reads=k` streams them from k files in turn.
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
from batcher._runtime.loop import released_on_error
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
    with released_on_error():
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
    r"""Read CSV and other delimited tables. Needs pyarrow.

    Parameters
    ----------
    files
        A path, a glob, a list of paths, or a `Dataset` of paths. Paths may be URLs. The files of a
        glob are sorted, and those of a `Dataset` are read in its order, as with `stream=True`.
    columns
        The columns to take and the structure of a row. A name or position is one column, a list of
        them is a vector, and tuples and dicts nest, so `(["age", "fare"], "survived")` gives `(x,
        y)`. By default a row is a dict by name, or by position if there is no header.
    record_defaults
        The type of each column and what fills its missing cells, as in TensorFlow: a list with an
        entry for each column of the file, a dict by name, or one value for all.
    header
        Whether the first row has the names of the columns. "infer" judges by the first rows.
    delimiter
        What separates the cells, by default found from the first rows. It may have several
        characters, and a single space stands for runs of spaces and tabs.
    skip_rows
        The number of lines above the table, in each file. Titles above a clear header are found
        without it.
    na_values
        Further spellings of a missing value, such as "?".
    decimal
        The decimal mark. By default commas are recognised too, where they cannot mean thousands.
    date_format
        The format of dates, as for `strptime`. Those with the year first need none.
    encoding
        The encoding of the text.
    quotechar
        The character that quotes cells, or None if none does. "infer" is the double quote, with a
        warning if a quoted cell seems to have swallowed rows.
    stream
        Whether to read the files piece by piece during each loop, in bounded memory. The rows are
        the same, but the dataset has no `len` and no random access, so shuffling needs a buffer.
    compression
        None, "gzip", "zlib", "bz2", "xz", "zstd" or "zip". "infer" knows gzip by its first bytes,
        and the last four by those and the suffix.
    num_parallel_reads
        Above 1, this many files are read at once as with `stream=True`, and give a row each in
        turn.
    num_threads
        The number of background threads. 0 does all the work in the caller, and `None` picks a
        number from the usable CPUs. It never changes the order.
    storage_options
        What fsspec needs to open the URLs, such as an endpoint and keys.

    Examples
    --------
    >>> from pathlib import Path
    >>> from batcher import read_csv
    >>> _ = Path("people.csv").write_text("age,fare,survived\n36,7.25,1\n4,80.5,0\n")
    >>> x, y = read_csv("people.csv", (["age", "fare"], "survived")).batch(2).peek()
    >>> x.tolist(), y.tolist()
    ([[36.0, 7.25], [4.0, 80.5]], [1, 0])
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
    r"""Read JSON Lines files, which have one object on each line. Needs pyarrow.

    Types and nulls are as in `read_parquet`, and a key that a row lacks is null. A string stays
    text, even if it looks like a date.

    Parameters
    ----------
    files, columns, stream, compression, num_parallel_reads, num_threads, storage_options
        As in `read_csv`. In `columns`, "user.id" names a field of a nested object.

    Examples
    --------
    >>> from pathlib import Path
    >>> from batcher import read_jsonl
    >>> _ = Path("posts.jsonl").write_text('{"text": "hi", "user": {"id": 7}}\n')
    >>> read_jsonl("posts.jsonl", {"text": "text", "id": "user.id"}).to_arrays()
    {'text': array(['hi'], dtype=object), 'id': array([7])}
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
    """Read TFRecord files, without TensorFlow.

    Both checksums of each record are always checked. Uncompressed local files are memory-mapped, so
    they may be larger than memory.

    Parameters
    ----------
    files, stream, compression, num_parallel_reads, num_threads, storage_options
        As in `read_csv`.
    features
        A dict of `FixedLenFeature`, `VarLenFeature` or `RawFeature` by name. Each record is then
        decoded as a `tf.train.Example`, to a dict of those. By default a row is the record's bytes.
    on_error
        "raise", or "skip" to leave out bad records, with a warning of what was lost.

    Examples
    --------
    >>> from batcher import FixedLenFeature, read_tfrecord, write_tfrecord
    >>> write_tfrecord("labels.tfrecord", {"label": [3, 1, 4]})
    >>> read_tfrecord("labels.tfrecord", {"label": FixedLenFeature([], "int64")}).to_arrays()
    {'label': array([3, 1, 4])}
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
    """Read binary files in which every record has the same size.

    Uncompressed local files are memory-mapped, so they may be larger than memory.

    Parameters
    ----------
    files, stream, compression, num_parallel_reads, num_threads, storage_options
        As in `read_csv`.
    record_bytes
        The size of a record. The default is the size of `dtype`, and a multiple of that gives a
        vector.
    dtype
        The type of the values, which come in native byte order. A structured dtype gives a dict of
        its fields.
    header_bytes, footer_bytes
        The number of bytes to leave out at the start and at the end of each file.
    hop_bytes
        The distance from the start of one record to the next. By default they lie end to end.

    Examples
    --------
    >>> from pathlib import Path
    >>> from batcher import read_fixed_length
    >>> _ = Path("records.bin").write_bytes(bytes(range(7)))
    >>> read_fixed_length("records.bin", 3, header_bytes=1).to_arrays().tolist()
    [[1, 2, 3], [4, 5, 6]]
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
    r"""Read text files, with each line as a `str` that lacks its line end.

    Parameters
    ----------
    files, encoding, stream, compression, num_parallel_reads, num_threads, storage_options
        As in `read_csv`.
    skip_rows
        The number of lines to leave out at the start of each file.

    Examples
    --------
    >>> from pathlib import Path
    >>> from batcher import read_lines
    >>> _ = Path("poem.txt").write_text("Title\nfirst line\nsecond line\n")
    >>> list(read_lines("poem.txt", skip_rows=1))
    ['first line', 'second line']
    """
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
    """Read Parquet files. Needs pyarrow.

    Columns keep their types, and lists become `Ragged`. An integer or bool column with nulls is
    float64, with NaN for them.

    Parameters
    ----------
    files
        As in `read_csv`. It may also be a folder, whose `key=value` folders are columns too.
    columns, stream, num_parallel_reads, num_threads, storage_options
        As in `read_csv`.
    filters
        The rows to keep, as pyarrow takes them: an expression, or `[("year", ">=", 2020)]`.
    int96_unit
        The unit of Spark's times: "s", "ms", "us", or "ns", which holds only 1678 to 2261.
    lazy
        Whether to read only the files' footers now, and each row group when the loop needs its
        rows. The dataset keeps its `len` and random access. Shuffle it with `block_size="chunks"`.

    Examples
    --------
    >>> import pyarrow as pa
    >>> import pyarrow.parquet as pq
    >>> from batcher import read_parquet
    >>> pq.write_table(pa.table({"year": [2019, 2021], "sold": [5, 8]}), "sales.parquet")
    >>> read_parquet("sales.parquet", filters=[("year", ">=", 2020)]).to_arrays()
    {'year': array([2021]), 'sold': array([8])}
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
    """Read the rows of ``.npy`` files, end to end.

    All must have the same dtype and row shape. Local files are memory-mapped, so they may be larger
    than memory. Those at URLs are loaded.

    Parameters
    ----------
    files, storage_options
        As in `read_csv`.

    Examples
    --------
    >>> import numpy as np
    >>> from batcher import read_npy
    >>> np.save("part-0.npy", [1, 2])
    >>> np.save("part-1.npy", [3])
    >>> read_npy("part-*.npy").to_arrays()
    array([1, 2, 3])
    """
    return _read(files, ("read_npy", ()), False, 1, None, storage_options)


def read_image_folder(folder: Any, *, storage_options: Options = None) -> Dataset:
    """Read a folder of images that has a subfolder for each class, as `(bytes, label)` rows.

    The order and the labels are those of torchvision's `ImageFolder`, and `image.class_names` lists
    the classes. A file is read when the loop needs it, and `Dataset.map_images` decodes it.

    Parameters
    ----------
    folder
        The path or URL of the folder.
    storage_options
        As in `read_csv`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> from batcher import image, read_image_folder
    >>> for name in ("cat", "dog"):
    ...     Path("photos", name).mkdir(parents=True)
    ...     Image.new("RGB", (8, 6)).save(f"photos/{name}/0.png")
    >>> x, y = read_image_folder("photos").map_images(image.Decode(), column=0).batch(2).peek()
    >>> x.shape, y.tolist()
    ((2, 6, 8, 3), [0, 1])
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
    """Read the samples of WebDataset archives, as dicts by file extension.

    Neighbouring files that share a name up to its first dot are a sample, and that name is in
    `"__key__"`. `cls` is int64, `txt` is `str`, and the rest are `bytes`. Uncompressed local
    archives are memory-mapped, and nothing is unpacked to disk.

    Parameters
    ----------
    files
        As in `read_csv`. It may also be a range, such as `"shard-{000..099}.tar"`.
    stream, compression, num_parallel_reads, num_threads, storage_options
        As in `read_csv`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import tarfile
    >>> from batcher import read_tar
    >>> _ = Path("0001.txt").write_text("a cat")
    >>> with tarfile.open("shard.tar", "w") as archive:
    ...     archive.add("0001.txt")
    >>> read_tar("shard.tar").peek()
    {'__key__': '0001', 'txt': 'a cat'}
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
    """Find the `features` with which `read_tfrecord` reads every record of some files.

    It reads all the records. A feature that is ever absent, or differs in length between records,
    is a `VarLenFeature`.

    Parameters
    ----------
    files, storage_options
        As in `read_csv`.

    Examples
    --------
    >>> from batcher import Ragged, infer_features, write_tfrecord
    >>> write_tfrecord("posts.tfrecord", {"id": [7, 8], "tags": Ragged.from_rows([[1], [2, 3]])})
    >>> infer_features("posts.tfrecord")
    {'id': FixedLenFeature((), 'int64'), 'tags': VarLenFeature('int64')}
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
