# Framing: a pass over delimited text that runs before pyarrow parses it, and does what pyarrow
# does not. It finds where rows end, so that a stream can be cut there. It records the line of each
# row, drops blank rows and spaces, and refuses a stray quote that would swallow the rows after it.

from libc.string cimport memchr


cpdef enum RowFault:
    WHOLE_ROWS
    UNFINISHED_ROW
    OPEN_QUOTE
    TEXT_AFTER_QUOTE


cdef struct Row:
    int64_t line, cells, end  # `end` is an offset in the output text.


cdef struct Framer:
    # The input is read from `at` up to `end`, and the tidied text is written at `out`.
    const char* at
    const char* end
    char* out
    char delimiter  # A space stands for any run of spaces and tabs, and is written as a tab.
    bint drop_spaces, final  # `final` is true if the file ends where the input does.
    int64_t line, cells
    bint blank  # This is true while every cell of the current row has been empty.


cdef inline bint is_space(const Framer* framer, char byte) noexcept nogil:
    return byte == c' ' or (byte == c'\t' and framer.delimiter != c'\t')


cdef inline bint at_row_end(const Framer* framer) noexcept nogil:
    return framer.at == framer.end or framer.at[0] == c'\n' or framer.at[0] == c'\r'


cdef inline bint at_cell_end(const Framer* framer) noexcept nogil:
    if at_row_end(framer) or framer.at[0] == framer.delimiter:
        return True
    return framer.delimiter == c' ' and framer.at[0] == c'\t'


cdef inline void skip_spaces(Framer* framer) noexcept nogil:
    while framer.drop_spaces and framer.at < framer.end and is_space(framer, framer.at[0]):
        framer.at += 1


cdef inline char copy_byte(Framer* framer) noexcept nogil:
    framer.out[0] = framer.at[0]
    framer.out += 1
    framer.at += 1
    return (framer.at - 1)[0]


cdef RowFault copy_quoted(Framer* framer) noexcept nogil:
    cdef const char* start = framer.at
    cdef char byte = copy_byte(framer)
    while framer.at < framer.end:
        byte = copy_byte(framer)
        if byte == c'\r' or (byte == c'\n' and (framer.at - 2)[0] != c'\r'):
            framer.line += 1
        elif byte == c'"' and framer.at < framer.end and framer.at[0] == c'"':
            copy_byte(framer)
        elif byte == c'"':
            # A row of just "" is not blank: a table of one column spells a missing value so.
            framer.blank &= framer.at - start == 2 and (framer.cells > 1 or not at_row_end(framer))
            if framer.delimiter != c' ':
                skip_spaces(framer)
            return WHOLE_ROWS if at_cell_end(framer) else TEXT_AFTER_QUOTE
    return OPEN_QUOTE if framer.final else UNFINISHED_ROW


cdef void copy_unquoted(Framer* framer) noexcept nogil:
    cdef char* filled = framer.out
    while not at_cell_end(framer):
        if not is_space(framer, copy_byte(framer)):
            filled, framer.blank = framer.out, False
    if framer.drop_spaces:
        framer.out = filled


cdef RowFault copy_cells(Framer* framer) noexcept nogil:
    cdef RowFault fault
    skip_spaces(framer)
    while True:
        framer.cells += 1
        if framer.at < framer.end and framer.at[0] == c'"':
            fault = copy_quoted(framer)
            if fault:
                return fault
        else:
            copy_unquoted(framer)
        skip_spaces(framer)
        if at_row_end(framer):
            return WHOLE_ROWS
        if framer.delimiter == c' ':
            framer.out[0] = c'\t'
            framer.out += 1
        else:
            copy_byte(framer)
            skip_spaces(framer)


cdef inline void copy_plain(Framer* framer, const char* end) noexcept nogil:
    """Copy a row with no quotes and no spaces to drop. This is the usual case, and is fast."""
    cdef const char* row = framer.at
    cdef char delimiter = framer.delimiter
    cdef int i, delimiters = 0, size = end - row
    for i in range(size):
        delimiters += row[i] == delimiter
    while row < end and (row[0] == delimiter or is_space(framer, row[0])):
        row += 1
    memcpy(framer.out, framer.at, size)
    framer.at, framer.cells, framer.blank = end, delimiters + 1, row == end
    framer.out += size


cdef inline const char* next_of(const Framer* framer, char byte, const char* known) noexcept nogil:
    """Find the next `byte`, or the end. The last result, `known`, is reused until it is passed."""
    if known and known >= framer.at:
        return known
    known = <const char*>memchr(framer.at, byte, framer.end - framer.at)
    return known if known else framer.end


cdef RowFault frame(Framer* framer, Spill* rows, int64_t most) noexcept nogil:
    """Copy up to `most` whole rows. After a fault, `framer` is at the start of the faulty row.

    A Row is appended to `rows` for each. If memory runs out, `rows.size` is set to -1.
    """
    cdef const char* newline = NULL
    cdef const char* carriage_return = NULL
    cdef const char* quote = NULL
    cdef char* text = framer.out
    cdef Framer before
    cdef RowFault fault = WHOLE_ROWS
    cdef Row row
    while framer.at < framer.end and rows.size < most * <int64_t>sizeof(Row):
        before = framer[0]
        newline, quote = next_of(framer, c'\n', newline), next_of(framer, c'"', quote)
        carriage_return = next_of(framer, c'\r', carriage_return)
        framer.cells, framer.blank = 0, True
        if framer.drop_spaces or quote < min(newline, carriage_return):
            fault = copy_cells(framer)
        else:
            copy_plain(framer, min(newline, carriage_return))
        # A carriage return at the very end may yet be followed by a newline.
        if not fault and not framer.final and framer.end - framer.at <= 1:
            fault = UNFINISHED_ROW
        if fault:
            framer[0] = before
            return fault
        if framer.end - framer.at > 1 and framer.at[0] == c'\r' and framer.at[1] == c'\n':
            framer.at += 1
        framer.at += framer.at < framer.end
        framer.line += 1
        if framer.blank:
            framer.out = before.out
            continue
        framer.out[0] = c'\n'
        framer.out += 1
        row = Row(before.line, framer.cells, framer.out - text)
        if not append(rows, &row, sizeof(Row)):
            rows.size = -1
            break
    return WHOLE_ROWS


def frame_rows(
    bytes data not None, char delimiter, bint drop_spaces, bint final, int64_t line,
    int most=1 << 30,
):
    """Frame up to `most` rows of `data`, which starts on `line`, and ends its file if `final`.

    Returns the tidied text, an array with (line, cells, end) for each row, how many bytes of `data`
    were used, the number of the next line, and the RowFault that says why framing stopped.
    """
    if len(data) >> 31 or delimiter in b'"\r\n':
        raise ValueError("cannot frame so much text at once, or with this delimiter")
    cdef Memory memory = reserve(len(data) + 1, 1)
    cdef const char* start = data
    cdef Framer framer = Framer(
        start, start + len(data), memory.data, delimiter, drop_spaces or delimiter == c' ', final,
        line, 0, True,
    )
    cdef RowFault fault
    with nogil:
        fault = frame(&framer, memory.spills, most)
    if memory.spills.size < 0:
        raise MemoryError
    text = RowType(np.uint8).view(memory, memory.data, framer.out - memory.data)
    rows = RowType(np.int64).view(
        memory, memory.spills.data or memory.data, memory.spills.size // sizeof(Row), 3
    )
    return text, rows, framer.at - start, framer.line, <int>fault
