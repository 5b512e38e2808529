"""What the facts of a chain say about how its rows are padded."""

from __future__ import annotations

from batcher._columns.padded import padded_specs
from batcher._stages.facts import ElementSpec, Facts
from batcher._tables.padding import KnownColumns, Padding, PaddingOptions
from batcher._values.structure import graft, names


def known_row(facts: Facts) -> ElementSpec | None:
    """The spec of the rows, if it shows how they are padded.

    The dtype of a column of lists shows only when the lists are read.
    """
    row = None if facts.batch_axes else facts.spec
    return None if row is None or any(spec.holds_lists for spec in row.specs) else row


def padding_for(facts: Facts, options: PaddingOptions, by_length: bool = False) -> Padding:
    """The padding of one pass over rows that have these facts."""
    specs = zip(names(facts.spec.tree), facts.spec.specs, strict=True) if facts.spec else ()
    even = {name for name, spec in specs if spec.is_even}
    has_spec, may_hold_lists = facts.spec is not None, known_row(facts) is None
    known = KnownColumns(has_spec, may_hold_lists, facts.ragged_by_name(), even)
    return Padding(options, known, by_length)


def padded_row(facts: Facts, padding: Padding) -> ElementSpec | None:
    """The spec of one row of a padded batch, if it is known."""
    if (row := known_row(facts)) is None:
        return None
    rules = padding.rules(row.tree, row.specs, stacked=False)
    padded = list(map(padded_specs, row.specs, rules))
    tree = graft(row.tree, [branch for branch, _ in padded])
    return ElementSpec(tree, [spec for _, specs in padded for spec in specs])
