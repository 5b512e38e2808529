cdef enum:
    PIECES_AHEAD = 4  # The values of a piece are prefetched this many pieces ahead.


@cython.final
cdef class Pieces:
    """Where the pieces of `count` packed rows lie, on a line that is cut every `width` places.

    Piece i has the places from starts[i] up to ends[i], and the places between pieces are padding.
    A piece that crosses a cut goes on in the next packed row. The arrays must not change.
    """

    cdef const int64_t[::1] starts, ends
    cdef int64_t piece_count
    cdef readonly int64_t width, count

    def __cinit__(self, starts, ends, width, count):
        if not (0 < width < 1 << 31 and 0 <= count * width < 1 << 62):
            raise ValueError("the packed rows are too wide or too many")
        if len(starts) != len(ends) or starts.min(initial=0) < 0:
            raise ValueError("each piece needs a start that is not negative, and an end")
        if (starts >= ends).any() or (starts[1:] < ends[:len(ends) - 1]).any():
            raise ValueError("pieces must be in order, and neither overlap nor be empty")
        self.starts, self.ends, self.piece_count = starts, ends, len(starts)
        self.width, self.count = width, count

    cdef inline int64_t first_in(self, int64_t row) noexcept nogil:
        """The first piece that ends after the start of a packed row."""
        cdef int64_t middle, low = 0, high = self.piece_count
        while low < high:
            middle = (low + high) // 2
            if self.ends[middle] <= row * self.width:
                low = middle + 1
            else:
                high = middle
        return low

    cdef inline bint reaches(self, int64_t piece, int64_t row) noexcept nogil:
        """Whether there is such a piece, and it starts before the end of a packed row."""
        return piece < self.piece_count and self.starts[piece] < (row + 1) * self.width


cdef struct Portion:
    # The `count` places that `piece` has in one packed row, where it is number `segment` from 1.
    # `skipped` places of it lie in earlier packed rows.
    int64_t piece, skipped, count
    int32_t segment


@cython.internal
cdef class PieceCollator(FixedWidth):
    """A column of packed rows. A subclass says what goes in the places of a piece."""

    cdef Pieces pieces
    cdef Blank blank

    cdef set_pieces(self, Pieces pieces, dtype, bytes blank):
        self.pieces, self.length, self.blank = pieces, pieces.count, Blank(blank)
        self.set_row(RowType(dtype, (pieces.width,)))

    cdef void write_portion(self, char* out, const Portion* portion) noexcept nogil:
        pass

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t i, origin, start, done, width = self.pieces.width, step = self.blank.size
        cdef Portion portion = Portion(0, 0, 0, 0)
        for i in range(count):
            origin, done = rows[i] * width, 0
            portion.segment = 0
            if not i or rows[i] != rows[i - 1] + 1:
                portion.piece = self.pieces.first_in(rows[i])
            elif portion.piece and self.pieces.ends[portion.piece - 1] > origin:
                portion.piece -= 1  # The last piece of the row before goes on in this one.
            while self.pieces.reaches(portion.piece, rows[i]):
                start = self.pieces.starts[portion.piece] - origin
                if start > done:
                    self.blank.write(out + done * step, start - done)
                portion.skipped, start = max(0, -start), max(0, start)
                done = min(width, self.pieces.ends[portion.piece] - origin)
                portion.count, portion.segment = done - start, portion.segment + 1
                self.write_portion(out + start * step, &portion)
                portion.piece += 1
            self.blank.write(out + done * step, width - done)
            out += self.row_bytes


@cython.final
cdef class SegmentCollator(PieceCollator):
    """The number of each piece in its packed row, from 1."""

    def __cinit__(self, Pieces pieces not None):
        self.set_pieces(pieces, np.int32, bytes(4))

    cdef void write_portion(self, char* out, const Portion* portion) noexcept nogil:
        cdef int32_t i, segment = portion.segment
        for i in range(<int32_t>portion.count):
            (<int32_t*>out)[i] = segment


@cython.final
cdef class PositionCollator(PieceCollator):
    """The number of each place in its piece, from 0."""

    def __cinit__(self, Pieces pieces not None):
        self.set_pieces(pieces, np.int32, bytes(4))

    cdef void write_portion(self, char* out, const Portion* portion) noexcept nogil:
        cdef int32_t i
        for i in range(<int32_t>portion.count):
            (<int32_t*>out)[i] = i


@cython.final
cdef class PackedCollator(PieceCollator):
    """Piece i has the scalars of `values` from firsts[i] on. `blank` is the bytes of padding."""

    cdef FixedWidth values
    cdef const int64_t[::1] firsts

    def __cinit__(
        self, Pieces pieces not None, FixedWidth values not None, firsts, bytes blank not None
    ):
        cdef int64_t i
        if values.row.ndim or len(blank) != values.row_bytes or len(firsts) != pieces.piece_count:
            raise ValueError("packing needs scalars, padding of their size, and each piece's first")
        self.values, self.firsts, self.jumps = values, firsts, True
        for i in range(pieces.piece_count):
            if not 0 <= self.firsts[i] <= values.length - (pieces.ends[i] - pieces.starts[i]):
                raise IndexError(f"piece {i} lies outside the values")
        self.set_pieces(pieces, values.row.dtype, blank)

    cdef void write_portion(self, char* out, const Portion* portion) noexcept nogil:
        cdef int64_t coming = portion.piece + PIECES_AHEAD
        if coming < self.pieces.piece_count:
            self.values.prefetch_span(
                self.firsts[coming], self.pieces.ends[coming] - self.pieces.starts[coming]
            )
        self.values.write_span(out, self.firsts[portion.piece] + portion.skipped, portion.count)

    cdef const char* pages_of(self, int64_t piece, int64_t row, int64_t* size) noexcept nogil:
        """As `pages`, for what a piece has in one packed row."""
        cdef int64_t origin = row * self.pieces.width
        cdef int64_t start = max(self.pieces.starts[piece], origin)
        cdef const char* data = self.values.pages(
            self.firsts[piece] + start - self.pieces.starts[piece], size
        )
        size[0] *= min(self.pieces.ends[piece], origin + self.pieces.width) - start
        return data

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        cdef int64_t piece = self.pieces.first_in(row)
        return self.pages_of(piece, row, size) if self.pieces.reaches(piece, row) else NULL

    cdef void request(self, int64_t row) noexcept nogil:
        cdef int64_t size = 0, piece = self.pieces.first_in(row)
        cdef const char* start
        while self.pieces.reaches(piece, row):
            start = self.pages_of(piece, row, &size)
            request_pages(start, size)
            piece += 1
