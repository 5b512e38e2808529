"""The files of a folder that holds one table. This needs no pyarrow."""

from __future__ import annotations

import glob
import os
import warnings
from pathlib import PurePath
from typing import Any

from batcher._io.files import find_paths

# Such a table keeps files whose rows it has deleted or replaced, and lists the live ones here.
TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def open_folders(files: Any) -> tuple[list[str], list[str]]:
    """The paths of `files` with each folder replaced by the files below it, and those folders."""
    paths, folders = [], []
    for path in find_paths(files):
        if os.path.isdir(path):
            folders.append(os.path.abspath(path))
            paths += _files_below(folders[-1])
        else:
            paths.append(path)
    return paths, folders


def _files_below(folder: str) -> list[str]:
    for log, kind in TABLE_LOGS.items():
        if os.path.exists(os.path.join(folder, log)):
            warnings.warn(
                f"{folder} is a {kind} table, whose files may hold rows that it has deleted or "
                "replaced; pass the list of its current files, which its own library gives",
                stacklevel=4,
            )
    paths = find_paths(os.path.join(glob.escape(folder), "**", "*"), required=False)
    paths = [path for path in paths if not _is_hidden(PurePath(path).relative_to(folder))]
    if not paths:
        raise FileNotFoundError(f"{folder} holds no file, besides any that start with _ or .")
    return paths


def _is_hidden(path: PurePath) -> bool:
    """Writers mark what is not data so, as in `_SUCCESS`. A partition's key may start alike."""
    folders = [folder for folder in path.parent.parts if "=" not in folder]
    return any(name.startswith(("_", ".")) for name in [*folders, path.name])
