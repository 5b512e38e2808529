"""The source of `read_image_folder`."""

from __future__ import annotations

import os
from itertools import chain
from typing import Any

import numpy as np

from batcher._columns.files import FileColumn
from batcher._io.urls import Options, Url, is_url, shown
from batcher._stages.facts import ElementSpec
from batcher._stages.stage import Request, ResumesBySkipping
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.seeds import digest


class ReadImageFolder(ResumesBySkipping):
    """`by_class` lists the files, so that a pickle has the same rows if others have been added."""

    name = "read_image_folder"

    def __init__(self, folder: str, by_class: list[list[str]], options: Options = None) -> None:
        super().__init__()
        self.arguments, self.folder = (folder, by_class, options), shown(folder)
        names = list(chain.from_iterable(by_class))
        self._names = digest(os.fsencode("\0".join(names)))
        labels = np.repeat(np.arange(len(by_class), dtype=np.int64), list(map(len, by_class)))
        if is_url(folder):
            url = Url(folder, options)
            files = FileColumn([url.below(name) for name in names])
        else:
            files = FileColumn([os.path.join(folder, name) for name in names])
        self.table = Columns.of((files, labels))
        self.table.stored = True
        spec = ElementSpec(self.table.tree, self.table.specs)
        self.facts = self.facts._replace(length=len(names), indexed=True, spec=spec)

    def settings(self) -> dict[str, Any]:
        return {"rows": self.facts.length, "names": self._names}

    def file_groups(self) -> list[list[str]]:
        return [[self.folder]]

    def whole_pass(self, request: Request) -> list[Block]:
        return [self.table.whole()]
