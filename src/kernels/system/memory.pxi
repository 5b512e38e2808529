cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF

import numpy as np

cnp.import_array()


cdef extern from "Python.h" nogil:
    PyObject* tuple_item "PyTuple_GET_ITEM" (PyObject* items, Py_ssize_t i)
    PyObject* list_item "PyList_GET_ITEM" (PyObject* items, Py_ssize_t i)


cdef extern from "numpy/arrayobject.h":
    enum: NPY_MAXDIMS
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(
        PyTypeObject* subtype, cnp.dtype descr, int ndim, const cnp.npy_intp* shape,
        const cnp.npy_intp* strides, void* data, int flags, PyObject* parent,
    )

    ctypedef struct PyDataMemAllocator:
        void* (*malloc)(void* context, size_t size) noexcept nogil
        void* (*calloc)(void* context, size_t count, size_t size) noexcept nogil
        void* (*realloc)(void* context, void* data, size_t size) noexcept nogil
        void (*free)(void* context, void* data, size_t size) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        uint8_t version
        PyDataMemAllocator allocator

    object PyDataMem_SetHandler(object handler)


cdef inline int64_t round_to_line(int64_t size) noexcept nogil:
    return (size + CACHE_LINE - 1) & -<int64_t>CACHE_LINE


cdef char* allocate_buffer(int64_t size, void** allocation) noexcept nogil:
    # The buffer is aligned by hand, because the allocator cannot reuse a freed aligned buffer for
    # one of the same size.
    allocation[0] = malloc(size + CACHE_LINE)
    if not allocation[0]:
        return NULL
    prefer_huge_pages(allocation[0], size)
    return <char*>allocation[0] + (CACHE_LINE - <size_t>allocation[0] % CACHE_LINE)


# Large buffers that nothing refers to any more are kept for the next job, or the next loop: the
# system would take their pages back, and faulting them in again costs more than filling them.
# Only Python's threads take the lock on these spares, and never across a point where it can fork.

cdef enum:
    SPARE_COUNT = 16
    SPARE_BYTES = 48 << 20
    SMALLEST_SPARE = 1 << 16


cdef struct Buffer:
    char* data
    void* allocation
    int64_t size


cdef Buffer spares[SPARE_COUNT]  # oldest first
cdef int spare_count = 0
cdef int64_t spare_bytes = 0
cdef Mutex spares_mutex
mutex_init(&spares_mutex)


cdef Buffer take_spare(int at) noexcept:
    global spare_count, spare_bytes
    cdef Buffer buffer = spares[at]
    spare_count -= 1
    spare_bytes -= buffer.size
    memmove(spares + at, spares + at + 1, (spare_count - at) * sizeof(Buffer))
    return buffer


cdef Buffer new_buffer(int64_t size) noexcept:
    cdef Buffer buffer = Buffer(NULL, NULL, size)
    cdef int at
    if size >= SMALLEST_SPARE:
        mutex_lock(&spares_mutex)
        for at in range(spare_count - 1, -1, -1):
            if size <= spares[at].size <= size + size // 8:
                buffer = take_spare(at)
                break
        mutex_unlock(&spares_mutex)
    if not buffer.data:
        buffer.data = allocate_buffer(size, &buffer.allocation)
    return buffer


cdef void release_buffer(Buffer buffer) noexcept:
    global spare_count, spare_bytes
    if not buffer.data or not SMALLEST_SPARE <= buffer.size <= SPARE_BYTES:
        free(buffer.allocation)
        return
    mutex_lock(&spares_mutex)
    while spare_count == SPARE_COUNT or spare_bytes + buffer.size > SPARE_BYTES:
        free(take_spare(0).allocation)
    spares[spare_count] = buffer
    spare_count += 1
    spare_bytes += buffer.size
    mutex_unlock(&spares_mutex)


cdef struct Spill:
    # A spill holds output whose size only the worker finds out, such as the values of ragged rows.
    char* data
    int64_t size, capacity
    void* allocation


@cython.final
@cython.internal
cdef class Memory:
    """The bytes under some batches of one column. It lives as long as any of them does."""

    cdef Buffer buffer
    cdef char* data
    cdef Spill* spills
    cdef int64_t spill_count

    def __dealloc__(self):
        cdef int64_t i
        for i in range(self.spill_count):
            free(self.spills[i].allocation)
        free(self.spills)
        release_buffer(self.buffer)


cdef char* allocate_spill(Spill* spill, int64_t count, int64_t item_bytes) noexcept nogil:
    if <double>count * item_bytes < 1e18:
        spill.data = allocate_buffer(count * item_bytes, &spill.allocation)
    return spill.data


cdef inline bint append(Spill* spill, const void* data, int64_t size) noexcept nogil:
    """Add bytes to a spill that grows, and so is not aligned. False if memory ran out."""
    cdef void* grown
    if size >= spill.capacity - spill.size:
        grown = realloc(spill.allocation, 2 * (spill.size + size) + CACHE_LINE)
        if not grown:
            return False
        spill.data, spill.allocation = <char*>grown, grown
        spill.capacity = 2 * (spill.size + size) + CACHE_LINE
    memcpy(spill.data + spill.size, data, size)
    spill.size += size
    return True


cdef char* spilled(const Spill* spill) except NULL:
    if not spill.data:
        raise MemoryError("cannot allocate the values of a batch; take fewer rows at once")
    return spill.data


cdef Memory reserve(int64_t size, int64_t spill_count):
    cdef Memory memory = Memory.__new__(Memory)
    memory.buffer = new_buffer(size)
    memory.data = memory.buffer.data
    if spill_count:
        memory.spills = <Spill*>calloc(spill_count, sizeof(Spill))
    if not memory.data or (spill_count and not memory.spills):
        raise MemoryError(f"cannot allocate {size:,} bytes; take fewer rows at once")
    memory.spill_count = spill_count
    return memory


@cython.final
@cython.internal
cdef class RowType:
    """The dtype and shape of one row, ready to make views with."""

    cdef cnp.dtype dtype
    cdef int ndim
    cdef cnp.npy_intp shape[NPY_MAXDIMS]
    cdef int64_t nbytes

    def __cinit__(self, dtype, tuple shape=()):
        self.dtype = np.dtype(dtype)
        if self.dtype.hasobject or not self.dtype.itemsize or len(shape) > NPY_MAXDIMS:
            raise TypeError(f"rows of {self.dtype} cannot be copied as bytes")
        nbytes = <object>self.dtype.itemsize
        for length in shape:
            self.shape[self.ndim] = length
            self.ndim += 1
            nbytes *= length
        self.nbytes = nbytes

    cdef object view(self, Memory memory, char* data, int64_t count, int64_t width=-1):
        """An array over `count` rows at `data`, or `count` by `width`. It keeps `memory` alive."""
        cdef cnp.npy_intp shape[NPY_MAXDIMS + 2]
        cdef int axis, leading = 1 if width < 0 else 2
        shape[0] = count
        shape[1] = width
        for axis in range(self.ndim):
            shape[leading + axis] = self.shape[axis]
        Py_INCREF(self.dtype)  # numpy steals this reference
        array = PyArray_NewFromDescr(
            &PyArray_Type, self.dtype, leading + self.ndim, shape, NULL, data,
            cnp.NPY_ARRAY_CARRAY, NULL,
        )
        cnp.set_array_base(<cnp.ndarray>array, memory)
        return array


def empty_batch(int64_t rows, tuple shape not None, dtype):
    """An array of plain rows in a buffer that is kept for reuse, as those of a gather are."""
    cdef RowType row = RowType(dtype, shape)
    cdef Memory memory = reserve(<object>rows * row.nbytes, 0)
    return row.view(memory, memory.data, rows)


cdef void* handler_malloc(void* _context, size_t size) noexcept nogil:
    return allocate_aligned(size)


cdef void* handler_calloc(void* _context, size_t count, size_t size) noexcept nogil:
    cdef void* data = allocate_aligned(count * size)
    return memset(data, 0, count * size) if data else NULL


cdef void* handler_realloc(void* _context, void* data, size_t size) noexcept nogil:
    return realloc(data, size)


cdef void handler_free(void* _context, void* data, size_t _size) noexcept nogil:
    free(data)


cdef PyDataMem_Handler aligned_handler
memcpy(aligned_handler.name, b"batcher", 8)
aligned_handler.version = 1
aligned_handler.allocator.malloc = handler_malloc
aligned_handler.allocator.calloc = handler_calloc
aligned_handler.allocator.realloc = handler_realloc
aligned_handler.allocator.free = handler_free
cdef object aligned_capsule = PyCapsule_New(&aligned_handler, "mem_handler", NULL)


def aligned_empty(shape, dtype):
    """`np.empty` on a cache line, for the batches that numpy has to fill."""
    previous = PyDataMem_SetHandler(aligned_capsule)
    try:
        return np.empty(shape, dtype)
    finally:
        PyDataMem_SetHandler(previous)
