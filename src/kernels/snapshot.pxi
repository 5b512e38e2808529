cdef frozenset IMMUTABLE = frozenset(
    {bool, int, float, str, bytes, type(None), *np.sctypeDict.values()} - {np.void}
)


cpdef copy_nested(value, copy_other, int depth):
    """Copy arrays, tuples, lists and dicts, and leave the rest to `copy_other(value, depth)`.

    So is whatever lies at depth 0, the deepest.
    """
    kind = type(value)
    if kind is np.ndarray:
        return cnp.PyArray_NewCopy(<cnp.ndarray>value, cnp.NPY_CORDER)
    if kind in IMMUTABLE:
        return value
    if depth > 0 and (kind is tuple or kind is list):
        items = [copy_nested(item, copy_other, depth - 1) for item in value]
        return tuple(items) if kind is tuple else items
    if depth > 0 and kind is dict:
        return {key: copy_nested(item, copy_other, depth - 1) for key, item in value.items()}
    return copy_other(value, depth)
