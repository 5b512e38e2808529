"""A loop's position as plain JSON, and the checks on one that is loaded.

Version 1 has these fields. Every later release has to load it.

chain   the stages, with the arguments that the position depends on
seeds   the seed of each stage that takes one from a state
loop    null between loops; otherwise the `epoch` it began at, its `span` of epochs, and the
        `mark` of the last element handed out, null before the first. A mark is an epoch and an
        offset, and another such pair for each take, skip and shard that it came through
next    the epoch of the following loop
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
from batcher._runtime.loop import Mark
from batcher._runtime.peers import state_of_this_rank
from batcher._stages.fingerprint import fingerprint, unnested
from batcher._stages.stage import Stage
from batcher._values.arguments import describe
from batcher._values.seeds import derive_key

VERSION = 1
FIELDS = ("version", "chain", "seeds", "loop", "next", "check")
CHECKED_FIELDS = ("version", "chain", "seeds", "loop", "next", "counts")


def save_state(stage: Stage, tracker: Tracker, place: SavePoint | None = None) -> dict[str, Any]:
    (epoch, mark), next_epoch, counts = place or tracker.save_point()
    used = tracker.latest.seeds if tracker.latest and epoch is not None else {}
    loop = {"epoch": epoch, "span": stage.span, "mark": mark and mark.numbers()}
    state = {
        "version": VERSION,
        "chain": fingerprint(stage),
        "seeds": [used.get(seed, seed.value) for seed in stage.seeds],
        "loop": None if epoch is None else loop,
        "next": next_epoch,
        **({"counts": counts} if counts else {}),
    }
    return {**state, "check": _checksum(state)}


def load_state(stage: Stage, tracker: Tracker, state: Any) -> None:
    """Nothing changes until every check has passed."""
    state = state_of_this_rank(state)
    _check_intact(state)
    _check_same_chain(stage, state)
    position, next_epoch = Position(), state["next"]
    if (loop := state["loop"]) is not None:
        position = Position(loop["epoch"], loop["mark"] and Mark.of(loop["mark"]))
        if position.mark is not None:
            stage.remaining(loop["epoch"], position.mark)
        if loop["span"] != stage.span:  # the final repeat has another count
            end = loop["epoch"] + stage.span
            undisturbed = next_epoch == loop["epoch"] + loop["span"]
            overrun = position.mark is not None and position.mark.epoch >= end
            next_epoch = end if undisturbed and not overrun else max(next_epoch, end)
    for seed, value in zip(stage.seeds, state["seeds"], strict=True):
        seed.value = value
    tracker.load(position, next_epoch, dict(state.get("counts", {})))


def _checksum(state: Mapping[str, Any]) -> str:
    fields = {name: state[name] for name in CHECKED_FIELDS if name in state}
    return f"{derive_key(json.dumps(fields, sort_keys=True)):016x}"


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _is_counts(values: Any) -> bool:
    return isinstance(values, list) and all(map(_is_count, values))


def _is_named_counts(counts: Any) -> bool:
    return isinstance(counts, dict) and all(
        isinstance(name, str) and _is_count(count) for name, count in counts.items()
    )


def _is_loop(loop: Any, stages: int) -> bool:
    if not isinstance(loop, dict) or loop.keys() != {"epoch", "span", "mark"}:
        return loop is None
    mark = loop["mark"]
    marked = mark is None or (_is_counts(mark) and len(mark) in range(2, 2 * stages + 1, 2))
    return marked and _is_counts([loop["epoch"], loop["span"]])


def _check_intact(state: Any) -> None:
    if not isinstance(state, Mapping):
        raise ValueError(f"a state must be the dict that state_dict() gave, got {describe(state)}")
    version = state.get("version", VERSION)
    if not _is_count(version) or version != VERSION:
        raise ValueError(
            f"the state has version {reprlib.repr(version)}, but this release reads version "
            f"{VERSION}; upgrade batcher if a later release saved it"
        )
    if missing := [name for name in FIELDS if name not in state]:
        raise ValueError(f"the state is damaged: it has no {', '.join(map(repr, missing))}")
    chain = state["chain"]
    sound = {
        "chain": isinstance(chain, list) and all(isinstance(each, str) for each in chain),
        "seeds": _is_counts(state["seeds"]),
        "loop": isinstance(chain, list) and _is_loop(state["loop"], len(chain)),
        "next": _is_count(state["next"]),
        "counts": _is_named_counts(state.get("counts", {})),
    }
    for name, is_sound in sound.items():
        if not is_sound:
            raise ValueError(f"the state is damaged: its {name!r} is {describe(state[name])}")
    if not isinstance(state["check"], str) or state["check"] != _checksum(state):
        raise ValueError("the state is damaged: its 'check' does not match its other fields")


def _check_same_chain(stage: Stage, state: Mapping[str, Any]) -> None:
    for theirs, ours in zip_longest(state["chain"], fingerprint(stage), fillvalue="nothing"):
        if unnested(theirs) != unnested(ours):
            raise ValueError(
                f"the state is from another chain: it has {theirs} where this dataset has {ours}; "
                "build the dataset as it was when the state was saved"
            )
    if len(state["seeds"]) != len(stage.seeds):
        raise ValueError(f"the state is damaged: its 'seeds' is {describe(state['seeds'])}")
    for seed, value in zip(stage.seeds, state["seeds"], strict=True):
        if (seed.pinned or not seed.drawn) and seed.value != value:
            raise ValueError(
                f"the state was saved with seed={value}, but this dataset has seed={seed.value}; "
                "pass that seed. seed=None takes the state's, but not at or before a split or cache"
            )
