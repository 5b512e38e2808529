"""A loop's position as plain JSON, and the checks on one that is loaded.

A state has version 1, or version 2 if its chain combines several inputs. Every later release has to
load both. These are the fields:

chain   the fingerprint. In version 2 it begins with that of each input
seeds   the seed of each stage that takes one from a state
loop    null between loops; otherwise the `epoch` it began at, its `span` of epochs, and the
        `mark` of the last element handed out, null before the first. A mark is an epoch and an
        offset, and another such pair for each take, skip, shard and combination that it came
        through, and two for a stage that reads pools. In version 2 it may end in a list that has a
        mark or null for each input
next    the epoch of the following loop
files   only if several inputs read files: two digests of the files' names
counts  only from under a framework: its own counts of steps or epochs, by name
check   a hash of the fields above
ranks   only in a checkpoint of Lightning's whose ranks differ: the whole state of each
"""

from __future__ import annotations

import json
import reprlib
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from batcher._loops.tracker import Position, SavePoint, Tracker
from batcher._runtime.marks import Mark
from batcher._runtime.peers import state_of_this_rank
from batcher._stages.fingerprint import INPUT_PREFIX, file_order, fingerprint, unnested
from batcher._stages.stage import Stage
from batcher._values.arguments import describe
from batcher._values.seeds import Seed, derive_key

NEWEST_VERSION = 2
FIELDS = ("version", "chain", "seeds", "loop", "next", "check")
CHECKED_FIELDS = ("version", "chain", "seeds", "loop", "next", "files", "counts")


def save_state(stage: Stage, tracker: Tracker, point: SavePoint | None = None) -> dict[str, Any]:
    (epoch, mark), next_epoch, counts = point or tracker.save_point()
    used = tracker.latest.seeds if tracker.latest and epoch is not None else {}
    loop = {"epoch": epoch, "span": stage.facts.epochs, "mark": mark and mark.to_json()}
    chain = fingerprint(stage)
    state = {
        "version": _version_for(chain),
        "chain": chain,
        "seeds": [used.get(seed, seed.value) for seed in stage.facts.seeds],
        "loop": None if epoch is None else loop,
        "next": next_epoch,
        **({"files": files} if (files := file_order(stage)) else {}),
        **({"counts": counts} if counts else {}),
    }
    return {**state, "check": checksum(state)}


def load_state(stage: Stage, tracker: Tracker, state: Any) -> None:
    """Nothing changes until every check has passed."""
    state = state_of_this_rank(state)
    _check_intact(state)
    _check_same_chain(stage, state)
    position, next_epoch = Position(), state["next"]
    if (loop := state["loop"]) is not None:
        position = Position(loop["epoch"], loop["mark"] and Mark.from_json(loop["mark"]))
        if position.mark is not None:
            stage.remaining(loop["epoch"], position.mark)
        if loop["span"] != stage.facts.epochs:  # The final repeat has another count now.
            end = loop["epoch"] + stage.facts.epochs
            undisturbed = next_epoch == loop["epoch"] + loop["span"]
            overrun = position.mark is not None and position.mark.epoch >= end
            next_epoch = end if undisturbed and not overrun else max(next_epoch, end)
    for seed, value in zip(stage.facts.seeds, state["seeds"], strict=True):
        seed.value = value
    tracker.load(position, next_epoch, dict(state.get("counts", {})))


def _version_for(chain: list[str]) -> int:
    return 2 if chain and chain[0].startswith(INPUT_PREFIX) else 1


def checksum(state: Mapping[str, Any]) -> str:
    fields = {name: state[name] for name in CHECKED_FIELDS if name in state}
    return f"{derive_key(json.dumps(fields, sort_keys=True)):016x}"


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _is_counts(values: Any) -> bool:
    return isinstance(values, list) and all(map(_is_count, values))


def _is_texts(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(each, str) for each in values)


def _is_named_counts(counts: Any) -> bool:
    return isinstance(counts, dict) and all(
        isinstance(name, str) and _is_count(count) for name, count in counts.items()
    )


def _is_mark(numbers: Any, deepest: int) -> bool:
    """Whether it is the JSON of a mark in which marks lie at most so deep."""
    if not isinstance(numbers, list):
        return False
    pairs, has_inputs = divmod(len(numbers), 2)
    inputs = numbers[-1] if has_inputs else []
    return (
        0 < pairs <= deepest
        and _is_counts(numbers[: 2 * pairs])
        and isinstance(inputs, list)
        and all(each is None or _is_mark(each, deepest - pairs) for each in inputs)
    )


def _is_loop(loop: Any, stages: int) -> bool:
    if not isinstance(loop, dict) or loop.keys() != {"epoch", "span", "mark"}:
        return loop is None
    is_marked = loop["mark"] is None or _is_mark(loop["mark"], 2 * stages)
    return is_marked and _is_counts([loop["epoch"], loop["span"]])


def _unknown_version(version: Any) -> ValueError:
    return ValueError(
        f"the state has version {reprlib.repr(version)}, but this release reads version 1, and "
        "version 2 of datasets that combine; upgrade batcher if a later release saved it"
    )


def _check_intact(state: Any) -> None:
    if not isinstance(state, Mapping):
        raise ValueError(f"a state must be the dict that state_dict() gave, got {describe(state)}")
    version = state.get("version", 1)
    if not _is_count(version) or not 1 <= version <= NEWEST_VERSION:
        raise _unknown_version(version)
    if missing := [name for name in FIELDS if name not in state]:
        raise ValueError(f"the state is damaged: it has no {', '.join(map(repr, missing))}")
    chain = state["chain"]
    sound = {
        "chain": _is_texts(chain),
        "files": _is_texts(state.get("files", [])),
        "seeds": _is_counts(state["seeds"]),
        "loop": isinstance(chain, list) and _is_loop(state["loop"], len(chain)),
        "next": _is_count(state["next"]),
        "counts": _is_named_counts(state.get("counts", {})),
    }
    for name, is_sound in sound.items():
        if not is_sound:
            raise ValueError(f"the state is damaged: its {name!r} is {describe(state[name])}")
    if version != _version_for(chain):
        raise _unknown_version(version)
    if not isinstance(state["check"], str) or state["check"] != checksum(state):
        raise ValueError("the state is damaged: its 'check' does not match its other fields")


def _check_same_chain(stage: Stage, state: Mapping[str, Any]) -> None:
    for theirs, ours in zip_longest(state["chain"], fingerprint(stage), fillvalue="nothing"):
        if unnested(theirs) != unnested(ours):
            raise ValueError(
                f"the state is from another chain: it has {theirs} where this dataset has {ours}; "
                "build the dataset as it was when the state was saved"
            )
    if (
        (saved := state.get("files"))
        and saved != (own := file_order(stage))
        and saved[:1] == own[:1]
    ):
        raise ValueError(
            "the state was saved with the same files in another order among the inputs; give them "
            "in that order, and sort the result of a glob"
        )
    if len(state["seeds"]) != len(stage.facts.seeds):
        raise ValueError(f"the state is damaged: its 'seeds' is {describe(state['seeds'])}")
    values: dict[Seed, int] = {}
    for seed, value in zip(stage.facts.seeds, state["seeds"], strict=True):
        if values.setdefault(seed, value) != value:
            raise ValueError(
                "the state was saved with two inputs of different seeds, where this dataset has "
                "one input twice; build the dataset as it was when the state was saved"
            )
        if (seed.pinned or not seed.drawn) and seed.value != value:
            raise ValueError(
                f"the state was saved with seed={value}, but this dataset has seed={seed.value}; "
                "pass that seed. seed=None takes the state's, but not before split, select or cache"
            )
