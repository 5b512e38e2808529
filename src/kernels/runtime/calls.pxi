# These functions run once for each element, where a Python frame would double the cost.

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
    """Copy plain arrays, and `depth` levels of plain tuples, lists and dicts.

    Immutable values are kept, and everything else is left to `copy_other(value, depth)`.
    """
    kind = type(value)
    if kind is np.ndarray and not cnp.PyArray_ISOBJECT(<cnp.ndarray>value):
        return copy_array(<cnp.ndarray>value)
    if kind in IMMUTABLE:
        return value
    if depth > 0 and (kind is tuple or kind is list):
        items = [copy_nested(copy_other, depth - 1, item) for item in value]
        return tuple(items) if kind is tuple else items
    if depth > 0 and kind is dict:
        return {key: copy_nested(copy_other, depth - 1, item) for key, item in value.items()}
    return copy_other(value, depth)


def stack_arrays(list arrays not None):
    """`np.stack`, if all are contiguous plain bytes of one dtype and shape. Otherwise None."""
    cdef cnp.ndarray first = <cnp.ndarray?>arrays[0], array
    if first.dtype.hasobject or not first.nbytes:
        return None
    for array in arrays:
        if array is None or not (
            cnp.PyArray_IS_C_CONTIGUOUS(array) and cnp.PyArray_SAMESHAPE(array, first)
            and cnp.PyArray_EquivArrTypes(array, first)
        ):
            return None
    cdef cnp.ndarray stacked = np.empty((len(arrays), *(<object>first).shape), first.dtype)
    cdef int64_t i, size = first.nbytes
    for i, array in enumerate(arrays):
        memcpy(cnp.PyArray_BYTES(stacked) + i * size, cnp.PyArray_DATA(array), size)
    return stacked


cdef bint is_plain(cnp.ndarray array) noexcept:
    """Whether any framework can share `array`: it is writable, in C order and of a usual type."""
    cdef int axis, kind = cnp.PyArray_TYPE(array)
    for axis in range(cnp.PyArray_NDIM(array)):
        # numpy calls an array contiguous whatever the stride of an axis of length 1.
        if cnp.PyArray_STRIDE(array, axis) < 0:
            return False
        if cnp.PyArray_STRIDE(array, axis) & (cnp.PyArray_ITEMSIZE(array) - 1):
            return False
    return cnp.PyArray_ISCARRAY(array) and kind <= cnp.NPY_DOUBLE and kind != cnp.NPY_ULONGLONG


cpdef map_plain_arrays(on_array, on_other, int depth, value):
    """Call `on_array` on each plain array in `value`, and `on_other` on everything else.

    Only `depth` levels of plain tuples and dicts are entered.
    """
    kind = type(value)
    if kind is np.ndarray and is_plain(<cnp.ndarray>value):
        return on_array(value)
    if depth > 0 and kind is tuple:
        return tuple([map_plain_arrays(on_array, on_other, depth - 1, item) for item in value])
    if depth > 0 and kind is dict:
        return {k: map_plain_arrays(on_array, on_other, depth - 1, v) for k, v in value.items()}
    return on_other(value)


def call(function, on_error, tuple located not None, *more):
    """Call a user's function on an element. A plain tuple is unpacked into arguments.

    `located` holds the element and then its place. `on_error` is given an error and that place.
    """
    element = located[0]
    try:
        if type(element) is tuple:
            return function(*element, *more)
        return function(element, *more) if more else function(element)
    except StopIteration as error:
        name = getattr(function, "__name__", "a function")
        misuse = RuntimeError(f"{name} raised StopIteration, which is not how a loop ends")
        on_error(misuse, *located[1:])
        raise misuse from error
    except Exception as error:
        on_error(error, *located[1:])
        raise
