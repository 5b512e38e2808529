"""The files of a folder that holds one table. This needs no pyarrow."""

from __future__ import annotations

import glob
import os
import warnings
from pathlib import PurePath
from typing import Any

from batcher._io.finding import find_paths, for_each
from batcher._io.urls import Options, Url, is_url, shown

# Such a table keeps files whose rows it has deleted or replaced, and lists the live ones here.
TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def open_folders(files: Any, options: Options) -> tuple[list[str], list[str]]:
    """The paths of `files` with each folder replaced by the files below it, and those folders."""

    def is_folder(path: str) -> bool:
        return Url(path, options).is_folder() if is_url(path) else os.path.isdir(path)

    found, paths, folders = find_paths(files, options=options), [], []
    for path, has_files in zip(found, for_each(is_folder, found), strict=True):
        if has_files:
            folder = path if is_url(path) else os.path.abspath(path)
            folders.append(shown(folder))
            paths += _files_below(folder, options)
        else:
            paths.append(path)
    return paths, folders


def _files_below(folder: str, options: Options) -> list[str]:
    if is_url(folder):
        url = Url(folder, options)
        by_name = {PurePath(name): url.below(name).text for name in url.names_below()}
        entries = {name.parts[0] for name in by_name}
    else:
        found = find_paths(os.path.join(glob.escape(folder), "**", "*"), required=False)
        by_name = {PurePath(path).relative_to(folder): path for path in found}
        entries = set(os.listdir(folder))
    for log in sorted(entries & TABLE_LOGS.keys()):
        warnings.warn(
            f"{shown(folder)} is a {TABLE_LOGS[log]} table, whose files may hold rows that it has "
            "deleted or replaced; pass the list of its current files, which its own library gives",
            stacklevel=4,
        )
    paths = [path for name, path in by_name.items() if not _is_hidden(name)]
    if not paths:
        raise FileNotFoundError(
            f"{shown(folder)} holds no file, besides any that start with _ or ."
        )
    return paths


def _is_hidden(path: PurePath) -> bool:
    """Writers mark what is not data so, as in `_SUCCESS`. A partition's key may start alike."""
    folders = [folder for folder in path.parent.parts if "=" not in folder]
    return any(name.startswith(("_", ".")) for name in [*folders, path.name])
