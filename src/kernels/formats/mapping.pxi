from cpython.exc cimport PyErr_SetFromErrno


@cython.final
cdef class AddressSpace:
    """Room for many files side by side, so that one array covers them and no descriptor is held."""

    cdef char* data
    cdef readonly int64_t size

    def __cinit__(self, int64_t size):
        self.size = max(size, 1)
        self.data = <char*>reserve_addresses(self.size)
        if not self.data:
            raise MemoryError(f"cannot map {size:,} bytes of files; pass stream=True")

    def __dealloc__(self):
        if self.data:
            release_addresses(self.data, self.size)

    def place(self, int descriptor, int64_t at, int64_t size):
        """Map `size` bytes of a file at `at`, a multiple of the page size."""
        if at < 0 or size < 0 or size > self.size - at:
            raise ValueError("the file does not fit")
        if size and not map_file_at(self.data + at, size, descriptor):
            PyErr_SetFromErrno(OSError)

    def array(self):
        cdef cnp.npy_intp size = self.size
        cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(1, &size, cnp.NPY_UINT8, self.data)
        cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
        cnp.set_array_base(array, self)
        return array
