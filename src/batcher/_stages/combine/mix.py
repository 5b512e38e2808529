"""The elements of several inputs, interleaved in fixed shares."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from numbers import Real
from typing import Any

from batcher._core import Interleaving, Schedule
from batcher._runtime.marks import Mark
from batcher._stages.combine.alike import AlikeInputs, FirstElements
from batcher._stages.combine.combination import Combination
from batcher._stages.combine.inputs import Input, elements_ahead, marks_of
from batcher._stages.stage import Request, Stage
from batcher._tables.concatenated import Concatenator, require_numberable
from batcher._tables.table import Block
from batcher._values.arguments import LARGEST, describe
from batcher._values.arrays import as_array


class Mix(Combination):
    """`weights` are positive integers, and `labels` say where each input stood in the call."""

    name = "mix"

    def __init__(self, parents: Sequence[Stage], weights: list[int], labels: list[int]) -> None:
        super().__init__(parents)
        self.arguments = weights, labels
        self.weights, self.schedule = weights, Schedule(weights)
        self.alike = AlikeInputs(self.name, parents, labels)
        lengths = [parent.facts.length for parent in parents]
        self.facts = self.facts._replace(
            length=self.schedule.reach(lengths) if self.facts.knows_length else None,
            endless=all(parent.facts.endless for parent in parents),
            spec=self.alike.spec,
            ragged=self.alike.ragged,
        )
        if self.facts.indexed:
            require_numberable(self.facts.length or 0)
        self._concatenate = Concatenator()

    def settings(self) -> dict[str, Any]:
        return {"weights": self.weights}

    def taken_from_inputs(self, mark: Mark) -> Sequence[int]:
        return self.schedule.counts(mark.offset)

    def blocks(self, request: Request) -> Iterator[Block]:
        """Each block goes as far as the elements that are ready in all the inputs allow."""
        schedule, made = self.schedule, request.offset
        inputs = self._open_inputs(request)
        while True:
            request.loop.check_open()
            wanted = elements_ahead(self, request, made)
            for each, count in zip(inputs, schedule.counts(wanted), strict=True):
                each.read_ahead(count)
            stop = schedule.reach([each.taken + each.ready for each in inputs])
            assert stop is not None
            stop = min(stop, LARGEST)
            if stop > made:
                marks = marks_of(inputs, request.epoch, made, schedule.counts)
                mixed = self._take(inputs, made, stop)
                yield Block(mixed.table, mixed.rows, marks)
                made = stop
            # An input that is not lazy is read only now that an element of it is due.
            pairs = zip(inputs, schedule.counts(made + 1), strict=True)
            if not next(each for each, count in pairs if count > each.taken).refill():
                return

    def _open_inputs(self, request: Request) -> list[Input]:
        inputs, firsts, total = [], FirstElements(self.alike), sum(self.weights)
        for at, taken in enumerate(self.schedule.counts(request.offset)):
            demand = -(-request.demand * self.weights[at] // total)
            own = self.request_for(at, request).with_demand(demand)
            inputs.append(
                Input(firsts.blocks(at, own), taken, own.start, self.parents[at].facts.lazy)
            )
        return inputs

    def _take(self, inputs: list[Input], start: int, stop: int) -> Block:
        pairs = zip(inputs, self.schedule.counts(stop), strict=True)
        blocks = [block for each, count in pairs for block in each.take(count - each.taken)]
        return self._concatenate(blocks).pick(Interleaving(self.schedule, start, stop))


def mix(parents: Sequence[Stage], weights: Any) -> Mix:
    """A `Mix` of the inputs that have a share."""
    shares = _lengths(parents) if weights is None else _checked_weights(weights, len(parents))
    if not all(shares):
        AlikeInputs(Mix.name, parents, range(len(parents)))  # It raises if any input does not fit.
    used, divisor = [at for at, share in enumerate(shares) if share], math.gcd(*shares)
    return Mix([parents[at] for at in used], [shares[at] // divisor for at in used], used)


def _lengths(parents: Sequence[Stage]) -> list[int]:
    lengths = []
    for number, parent in enumerate(parents):
        if parent.facts.length is None:
            problem = "is endless" if parent.facts.endless else "has an unknown length"
            raise ValueError(
                f"with no weights, mix shares by length, but input {number} {problem}; pass weights"
            )
        lengths.append(parent.facts.length)
    return lengths if any(lengths) else [1] * len(lengths)


def _checked_weights(weights: Any, count: int) -> list[int]:
    """Integers in the same proportion. 0.7 is read as exactly seven tenths."""
    given = list(as_array(weights, "weights")) if hasattr(weights, "__array__") else weights
    if not isinstance(given, Sequence) or not all(isinstance(each, Real) for each in given):
        raise TypeError(f"weights must be a list of real numbers, got {describe(weights)}")
    if len(given) != count:
        raise ValueError(f"mix got {len(given)} weights for {count} inputs; give one for each")
    for number, weight in enumerate(given):
        if not 0 <= weight < math.inf:
            raise ValueError(
                f"weights must be finite and not negative, but that of input {number} is {weight}"
            )
    if not any(given):
        raise ValueError("weights are all zero; give at least one input a positive weight")
    exact = [Fraction(weight if isinstance(weight, int) else str(weight)) for weight in given]
    common = math.lcm(*(each.denominator for each in exact))
    return [int(each * common) for each in exact]
