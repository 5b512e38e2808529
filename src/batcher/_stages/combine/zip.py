"""One element from each input, side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from batcher._core import Span
from batcher._runtime.marks import Mark
from batcher._stages.combine.combination import Combination
from batcher._stages.combine.inputs import Input, elements_ahead, marks_of
from batcher._stages.facts import ElementSpec, Samples
from batcher._stages.stage import Request, Stage
from batcher._tables.concatenated import Concatenator
from batcher._tables.store import Chunking, side_by_side
from batcher._tables.table import Block
from batcher._tables.zipped import Zipper
from batcher._values.arguments import flag
from batcher._values.structure import flatten, graft, paths

_REMEDY = "give them one length, or pass strict=False to end with the shortest"


class Zip(Combination):
    """`nesting` is an element in which the number of each input stands for that input's element."""

    name = "zip"

    def __init__(self, parents: Sequence[Stage], nesting: Any, strict: bool) -> None:
        super().__init__(parents)
        self.tree, self.strict = flatten(nesting)[0], flag("strict", strict)
        self.arguments = nesting, self.strict
        for at, parent in enumerate(parents):
            if parent.facts.has_failures or parent.facts.skips:
                raise ValueError(
                    f"{self._label(at)} of zip may leave rows out, by on_error='skip', and later "
                    "ones would then be wrongly paired; zip first and skip afterwards, or zip "
                    "batches that have masks"
                )
        self.finite = [at for at, parent in enumerate(parents) if not parent.facts.endless]
        self.facts = self.facts._replace(
            length=self._length(),
            endless=not self.finite,
            spec=self._spec(),
            ragged=self._ragged(),
            masks=0,
        )
        if self.finite:  # An endless input only follows these, and need not be shared out.
            self.facts = self.facts._replace(
                ranks=min(parents[at].facts.ranks for at in self.finite)
            )
        self._zip = Zipper(self.tree)

    def _length(self) -> int | None:
        lengths = {at: self.parents[at].facts.length for at in self.finite}
        known = {at: length for at, length in lengths.items() if length is not None}
        if self.strict and len(set(known.values())) > 1:
            short, long = min(known, key=known.__getitem__), max(known, key=known.__getitem__)
            raise ValueError(
                f"the inputs of zip differ in length: {self._label(short)} has {known[short]} "
                f"elements, and {self._label(long)} has {known[long]}; {_REMEDY}"
            )
        return min(known.values()) if known and self.facts.knows_length else None

    def _spec(self) -> ElementSpec | None:
        facts = [parent.facts for parent in self.parents]
        inputs = [each.spec for each in facts if each.spec is not None]
        if len(inputs) < len(facts) or len({each.batch_axes for each in facts}) > 1:
            return None
        tree = graft(self.tree, [each.tree for each in inputs])
        return ElementSpec(tree, [spec for each in inputs for spec in each.specs])

    def _ragged(self) -> Samples:
        return {
            outer + path: sample
            for outer, parent in zip(paths(self.tree), self.parents, strict=True)
            for path, sample in parent.facts.ragged_columns().items()
        }

    def _label(self, at: int) -> str:
        path = list(paths(self.tree, fields=True))[at]
        return f"input {path[0] if len(path) == 1 else path!r}"

    def chunking(self) -> Chunking | None:
        stored = [chunks for parent in self.parents if (chunks := parent.chunking())]
        if not stored:
            return None
        widest, length = side_by_side(stored), self.facts.length or 0
        return widest if widest.cuts.length == length else widest.of_subset(Span(range(length)))

    def settings(self) -> dict[str, Any]:
        is_flat_tuple = list(paths(self.tree)) == [(at,) for at in range(len(self.parents))]
        nesting = {} if is_flat_tuple else {"nesting": self.tree.build(range(len(self.parents)))}
        return nesting if self.strict else nesting | {"strict": False}

    def taken_from_inputs(self, mark: Mark) -> list[int]:
        return _same_for_all(len(self.parents), mark.offset)

    def blocks(self, request: Request) -> Iterator[Block]:
        made, inputs = request.offset, []
        for at, parent in enumerate(self.parents):
            own = self.request_for(at, request)
            inputs.append(Input(parent.blocks(own), made, own.start, parent.facts.lazy))
        # The finite inputs are asked first, so that an endless one is not read past the end.
        asking_order = list(dict.fromkeys([*self.finite, *range(len(inputs))]))
        while (ended := next((at for at in asking_order if not inputs[at].refill()), None)) is None:
            request.loop.check_open()
            wanted = elements_ahead(self, request, made)
            for each in inputs:
                each.read_ahead(wanted)
            marks = marks_of(inputs, request.epoch, made, partial(_same_for_all, len(inputs)))
            count = min(each.ready for each in inputs)
            yield self._zip([Concatenator()(each.take(count)) for each in inputs]).whole(marks)
            made += count
        for at in self.finite if self.strict else ():
            if inputs[at].refill():
                raise ValueError(
                    f"the inputs of zip differ in length: {self._label(ended)} ended after {made} "
                    f"elements, but {self._label(at)} has more; {_REMEDY}"
                )


def _same_for_all(inputs: int, offset: int) -> list[int]:
    return [offset] * inputs
