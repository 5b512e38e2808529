# What is done around each call of a user's function, where a Python frame would double the cost.

cdef frozenset IMMUTABLE = frozenset(
    {bool, int, float, str, bytes, type(None), *np.sctypeDict.values()} - {np.void}
)


cdef copy_array(cnp.ndarray array):
    # For a short row, numpy's general copy takes longer than the user's function did.
    cdef cnp.dtype dtype = array.descr
    if not (cnp.PyArray_IS_C_CONTIGUOUS(array) and cnp.PyArray_ISNUMBER(array)):
        return cnp.PyArray_NewCopy(array, cnp.NPY_CORDER)
    Py_INCREF(dtype)  # numpy steals this reference
    cdef cnp.ndarray copied = PyArray_NewFromDescr(
        &PyArray_Type, dtype, cnp.PyArray_NDIM(array), cnp.PyArray_DIMS(array), NULL, NULL, 0, NULL
    )
    memcpy(cnp.PyArray_DATA(copied), cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(array))
    return copied


cpdef copy_nested(copy_other, int depth, value):
    """Copy arrays, tuples, lists and dicts, and leave the rest to `copy_other(value, depth)`.

    So is whatever lies at depth 0, the deepest.
    """
    kind = type(value)
    if kind is np.ndarray:
        return copy_array(<cnp.ndarray>value)
    if kind in IMMUTABLE:
        return value
    if depth > 0 and (kind is tuple or kind is list):
        items = [copy_nested(copy_other, depth - 1, item) for item in value]
        return tuple(items) if kind is tuple else items
    if depth > 0 and kind is dict:
        return {key: copy_nested(copy_other, depth - 1, item) for key, item in value.items()}
    return copy_other(value, depth)


def call(function, element, *more):
    """Call a user's function on an element. A plain tuple is unpacked into arguments."""
    try:
        if type(element) is tuple:
            return function(*element, *more)
        return function(element, *more) if more else function(element)
    except StopIteration as error:
        name = getattr(function, "__name__", "a function")
        raise RuntimeError(f"{name} raised StopIteration, which is not how a loop ends") from error
