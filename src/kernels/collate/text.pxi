from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.ref cimport Py_XDECREF
from cpython.unicode cimport PyUnicode_DecodeUTF8


cdef extern from "Python.h":
    object PyUnicode_New(Py_ssize_t size, Py_UCS4 largest)
    void* PyUnicode_DATA(object text)


cdef enum:
    TEXTS_AHEAD = 16  # The start of a text is prefetched this many rows ahead.
    PREFETCHED_TEXT_BYTES = 256


@cython.final
cdef class TextCollator(FixedWidth):
    """Texts that lie end to end in `buffers`, where `offsets` say.

    Only the thread that has the GIL can make a `str`. So the workers look up the span of each row,
    which is its first byte and its length, and `objects` turns a batch of spans into text. Padding
    is a span of no bytes.
    """

    cdef tuple buffers
    cdef Offsets offsets
    cdef bint is_binary, mapped

    def __cinit__(self, buffers, Offsets offsets not None, bint is_binary):
        cdef cnp.ndarray buffer
        self.buffers, self.offsets, self.is_binary = tuple(buffers), offsets, is_binary
        if tuple(map(len, self.buffers)) != offsets.value_counts:
            raise ValueError("the offsets are for other buffers")
        for buffer in self.buffers:
            if buffer.dtype != np.uint8 or not is_vector(buffer):
                raise ValueError("a buffer must be a contiguous vector of uint8")
            self.mapped |= is_mapped(buffer)
        self.length = offsets.length
        self.set_row(RowType(np.int64, (2,)))
        self.typical_bytes += offsets.values.length // max(1, self.length)

    cdef inline const char* bytes_of(self, const int64_t* span, int64_t* length) noexcept nogil:
        """Where a span starts. Its `length` is cut so that it lies within one buffer."""
        cdef int64_t first = max(0, min(span[0], self.offsets.values.length))
        cdef Py_ssize_t part = self.offsets.values.find(first)
        cdef PyObject* buffer = tuple_item(<PyObject*>self.buffers, part)
        length[0] = max(0, min(span[1], self.offsets.values.starts[part + 1] - first))
        return cnp.PyArray_BYTES(<cnp.ndarray>buffer) + (first - self.offsets.values.starts[part])

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        cdef int64_t span[2]
        if not self.mapped:
            return NULL
        span[1] = self.offsets.locate(row, span)
        return self.bytes_of(span, size)

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t* spans = <int64_t*>out
        cdef int64_t i
        for i in range(count):
            self.offsets.prefetch_row(rows[i + OFFSETS_AHEAD])
            spans[2 * i + 1] = self.offsets.locate(rows[i], spans + 2 * i)

    def objects(self, cnp.ndarray batch not None):
        """The `str` or `bytes` of each span in a batch of this collator's, in an array."""
        if batch.dtype != np.int64 or not cnp.PyArray_ISCARRAY_RO(batch):
            raise ValueError("spans must be contiguous int64")
        cdef const int64_t* spans = <const int64_t*>cnp.PyArray_DATA(batch)
        cdef Py_ssize_t i, count = cnp.PyArray_SIZE(batch) // 2
        cdef int64_t length = 0
        cdef const char* start
        cdef cnp.ndarray texts = aligned_empty(count, object)
        for i in range(-TEXTS_AHEAD, count):
            if i + TEXTS_AHEAD < count:
                start = self.bytes_of(spans + 2 * (i + TEXTS_AHEAD), &length)
                prefetch_row(start, max(1, min(length, <int64_t>PREFETCHED_TEXT_BYTES)))
            if i >= 0:
                start = self.bytes_of(spans + 2 * i, &length)
                if self.is_binary:
                    set_object(texts, i, PyBytes_FromStringAndSize(start, length))
                else:
                    set_object(texts, i, decode_utf8(start, length))
        return texts


cdef inline object decode_utf8(const char* start, int64_t length):
    """ASCII is copied, which takes half the time of decoding it. Python shares shorter texts."""
    cdef int64_t i
    cdef uint8_t bits = 0
    for i in range(length):
        bits |= <uint8_t>start[i]
    if bits > 127 or length < 2:
        return PyUnicode_DecodeUTF8(start, length, NULL)
    text = PyUnicode_New(length, 127)
    memcpy(PyUnicode_DATA(text), start, length)
    return text


cdef inline void set_object(cnp.ndarray array, Py_ssize_t i, value) noexcept:
    """`array` is a contiguous one of objects."""
    cdef PyObject** slot = <PyObject**>cnp.PyArray_DATA(array) + i
    Py_INCREF(value)
    Py_XDECREF(slot[0])
    slot[0] = <PyObject*>value


def labels_of(tuple labels not None, cnp.ndarray codes not None):
    """An array of the label that each code gives, which numpy makes several times as slowly."""
    cdef cnp.ndarray wide = np.ascontiguousarray(codes, np.int64)
    cdef const int64_t* data = <const int64_t*>cnp.PyArray_DATA(wide)
    cdef Py_ssize_t i, count = cnp.PyArray_SIZE(wide)
    cdef cnp.ndarray batch = aligned_empty(count, object)
    for i in range(count):
        if not 0 <= data[i] < len(labels):
            raise IndexError(f"there is no label {data[i]}")
        set_object(batch, i, labels[data[i]])
    return batch
