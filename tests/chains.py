"""Random chains of stages, as data that applies to a Dataset and to a Model alike."""

import numpy as np
from hypothesis import strategies as st


def doubled(first, *others):
    """Twice each number in an element, also where it is spelled as text."""
    if others:
        return tuple(map(doubled, (first, *others)))
    if np.asarray(first).dtype.kind in "OU":
        return np.frompyfunc(lambda text: str(2 * int(text)), 1, 1)(first)
    return np.multiply(first, 2)


def starts_off_a_multiple_of_three(first, *_):
    return np.ravel(first)[0] % 3 != 0


def apply(stages, source, **batch_options):
    """Call each of `stages`, given as `(name, *arguments)`, on a Dataset or a Model."""
    for name, *arguments in stages:
        if name == "split":
            third = len(source) // 3
            source = source.split([len(source) - third, third])[arguments[0]]
        elif name == "sample":
            source = source.sample(seed=arguments[0])
        else:
            source = getattr(source, name)(*arguments, **(batch_options if name == "batch" else {}))
    return source


@st.composite
def chains(draw):
    """Valid and finite chains of stages."""
    stages, indexed = [], True
    even_axes = []  # for each axis that batching added, whether all elements agree on its size
    for _ in range(draw(st.integers(1, 7))):
        names = ["shuffle", "repeat", "take", "skip", "shard", "map", "filter", "prefetch", "cache"]
        names += ["batch"] * 2 * all(even_axes) + ["unbatch"] * bool(even_axes)
        names += ["sample"] * indexed + ["split"] * (not stages)
        match name := draw(st.sampled_from(names)):
            case "shuffle":
                sizes = st.integers(1, 40) | (st.none() if indexed else st.nothing())
                size = draw(sizes)
                stages.append((name, size, draw(st.integers(0, 3)), draw(st.booleans())))
                indexed = size is None
            case "sample" | "split":
                stages.append((name, draw(st.integers(0, 1))))
            case "repeat":
                count = draw(st.sampled_from([2, 3, 1, None, 0]))
                stages.append((name, count))
                if count is None:
                    stages.append(("take", draw(st.integers(1, 50))))
            case "take":
                stages.append((name, draw(st.integers(-1, 60))))
            case "skip":
                stages.append((name, draw(st.integers(0, 4))))
            case "shard":
                count = draw(st.integers(1, 3))
                stages.append((name, count, draw(st.integers(0, count - 1))))
            case "map":
                stages.append((name, doubled, draw(st.sampled_from([None, 2]))))
            case "filter":
                stages.append((name, starts_off_a_multiple_of_three))
            case "prefetch":
                stages.append((name, draw(st.integers(1, 3))))
            case "cache":
                stages.append((name,))
                indexed = True
            case "batch":
                even_axes.append(draw(st.booleans()))
                size = draw(st.integers(1, 7))
                stages.append((name, size, even_axes[-1]))
                if even_axes[-1] and draw(st.booleans()):
                    ranks = draw(st.integers(1, size))
                    stages.append(("distribute", draw(st.integers(0, ranks - 1)), ranks))
            case "unbatch":
                even_axes.pop()
                stages.append((name,))
        indexed &= name not in ("repeat", "batch", "unbatch", "filter", "prefetch")
    return stages
