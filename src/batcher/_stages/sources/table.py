"""The source that gives the rows of another library's table, from where they lie."""

from __future__ import annotations

from copy import copy
from typing import Any

from batcher._io.arrow.selection import Selection
from batcher._io.frames.libraries import SOURCE, open_frame
from batcher._io.frames.pickling import PickledFrame
from batcher._io.frames.reading import read_frame
from batcher._stages.facts import ElementSpec
from batcher._stages.stage import Request, ResumesBySkipping
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.foreign import is_instance
from batcher._values.seeds import digest


class FromTable(ResumesBySkipping):
    name = "from_table"

    def __init__(self, table: Any, columns: Any) -> None:
        super().__init__()
        frame = open_frame(table, columns)

        def type_of(at: int) -> Any:
            return getattr(frame.column(at), "type", None)

        selection = Selection(columns, frame.names, SOURCE, frame.hidden, type_of)
        self.block = read_frame(frame, selection)
        self._order = {} if frame.rows is None else {"order": digest(frame.rows.astype("<i8"))}
        if is_instance(table, "datasets", "Dataset"):
            self.arguments = copy(table), columns  # It is pickled by the paths of its files.
        else:
            used = [selection.origins[at][0] for at in selection.positions]
            self.arguments = PickledFrame(frame, used), columns
        stored = self.block.table
        assert isinstance(stored, Columns)
        stored.stored = True
        spec = ElementSpec(stored.tree, stored.specs)
        self.facts = self.facts._replace(length=len(self.block), indexed=True, spec=spec)

    def settings(self) -> dict[str, Any]:
        return {"rows": self.facts.length} | self._order

    def whole_pass(self, request: Request) -> list[Block]:
        return [self.block]
