"""The fingerprint: what two chains must share for a mark of one to mean the same in the other.

States hold this text, so it may never change for a chain that a release could build.
"""

from __future__ import annotations

import os
import re
from ast import literal_eval
from contextlib import suppress

from batcher._stages.stage import Downstream, Stage
from batcher._values.seeds import digest

INPUT_PREFIX = "input "

_NOTHING_DOWNSTREAM = Downstream()
_CACHE = re.compile(r"""cache\(of=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"), rows=(\d+)\)""")


def fingerprint(stage: Stage, downstream: Downstream = _NOTHING_DOWNSTREAM) -> list[str]:
    """The entry of each stage, from the sources on. Those of an input start with its number."""
    chain, entries = stage.chain(), []
    for each in reversed(chain):
        entries.append(each.fingerprint_entry(downstream))
        downstream = each.downstream_of_parents(downstream)
    of_inputs = [
        f"{INPUT_PREFIX}{number}: {entry}"
        for number, parent in enumerate(chain[0].parents)
        for entry in fingerprint(parent, downstream)
    ]
    return of_inputs + [entry for entry in reversed(entries) if entry is not None]


def digest_of_names(paths: list[str]) -> str:
    """A digest of the names of files, in order, less the folder that they all share."""
    paths = list(map(os.path.abspath, paths))
    folder = os.path.commonpath(paths)
    return digest(
        os.fsencode("\0".join(path.removeprefix(folder).lstrip(os.sep) for path in paths))
    )


def file_groups(stage: Stage) -> list[list[str]]:
    """The sorted paths of each source that reads files, once for each time that it is an input."""
    chain = stage.chain()
    of_inputs = [group for parent in chain[0].parents for group in file_groups(parent)]
    return of_inputs + [sorted(group) for each in chain for group in each.file_groups() if group]


def file_order(stage: Stage) -> list[str]:
    """If several sources read files, two digests of their names: sorted, and as they come.

    Two inputs of one file each and of equal length have the same fingerprint. These digests show
    if they have changed places, and still let files be renamed.
    """
    groups = file_groups(stage) if stage.facts.is_combined else []
    if len(groups) < 2:
        return []
    paths = [path for group in groups for path in group]
    return [digest_of_names(sorted(paths)), digest_of_names(paths)]


def unnested(chain: str) -> str:
    """Turn the text `cache(of='a', rows=1).b` into `a.cache(rows=1).b`.

    The entry of a cache quotes the chain before it. Quoting a cache within a cache would double
    the backslashes at every level, so the inner one is written flat. States and pickles of 0.1.0
    have the nested text, and both give the same result here.
    """
    rest = ""
    # Damaged text is left as it is, and then matches no chain.
    with suppress(SyntaxError, ValueError):
        while found := _CACHE.match(chain):
            inner = literal_eval(found[1])
            chain, rest = inner, f".cache(rows={found[2]}){chain[found.end() :]}{rest}"
    return chain + rest
