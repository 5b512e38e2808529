# Framing: a pass over delimited text that runs before pyarrow parses it, and does what pyarrow
# does not. It finds where rows end, so that a stream can be cut there. It records the line of each
# row, drops blank rows and spaces, and refuses a stray quote that would swallow the rows after it.

from libc.string cimport memchr, memcmp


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
    # A space stands for any run of spaces and tabs, and is written as a tab. A delimiter of several
    # bytes is `long_delimiter`, and is written as `delimiter`, because pyarrow takes only one.
    char delimiter
    const char* long_delimiter
    int64_t long_bytes
    char quote  # This is a newline if nothing is quoted, because no cell starts with one.
    bint drop_spaces, final  # `final` is true if the file ends where the input does.
    int64_t line, cells
    bint blank  # This is true while every cell of the current row has been empty.
    int64_t merged_line  # This is the first line on which a quote joins whole rows, or 0.
    # These are where each was last found, or NULL.
    const char* newline
    const char* carriage_return
    const char* next_quote


cdef inline bint is_space(const Framer* framer, char byte) noexcept nogil:
    return byte == c' ' or (byte == c'\t' and framer.delimiter != c'\t')


cdef inline bint at_row_end(const Framer* framer) noexcept nogil:
    return framer.at == framer.end or framer.at[0] == c'\n' or framer.at[0] == c'\r'


cdef inline bint at_long_delimiter(const Framer* framer) noexcept nogil:
    if not 0 < framer.long_bytes <= framer.end - framer.at:
        return False
    return not memcmp(framer.at, framer.long_delimiter, framer.long_bytes)


cdef inline bint at_cell_end(const Framer* framer) noexcept nogil:
    if at_row_end(framer) or framer.at[0] == framer.delimiter or at_long_delimiter(framer):
        return True
    return framer.delimiter == c' ' and framer.at[0] == c'\t'


cdef inline void skip_spaces(Framer* framer) noexcept nogil:
    while framer.drop_spaces and framer.at < framer.end and is_space(framer, framer.at[0]):
        if at_long_delimiter(framer):
            return
        framer.at += 1


cdef inline char copy_byte(Framer* framer) noexcept nogil:
    framer.out[0] = framer.at[0]
    framer.out += 1
    framer.at += 1
    return (framer.at - 1)[0]


cdef inline void copy_up_to(Framer* framer, const char* end) noexcept nogil:
    memcpy(framer.out, framer.at, end - framer.at)
    framer.out += end - framer.at
    framer.at = end


cdef inline const char* next_of(const Framer* framer, char byte, const char* known) noexcept nogil:
    """Find the next `byte`, or the end. The last result, `known`, is reused until it is passed."""
    if known and known >= framer.at:
        return known
    known = <const char*>memchr(framer.at, byte, framer.end - framer.at)
    return known if known else framer.end


cdef inline const char* next_line_end(Framer* framer) noexcept nogil:
    framer.newline = next_of(framer, c'\n', framer.newline)
    framer.carriage_return = next_of(framer, c'\r', framer.carriage_return)
    return min(framer.newline, framer.carriage_return)


cdef inline const char* next_quote(Framer* framer) noexcept nogil:
    if framer.quote == c'\n':
        return framer.end
    framer.next_quote = next_of(framer, framer.quote, framer.next_quote)
    return framer.next_quote


cdef RowFault copy_quoted(Framer* framer) noexcept nogil:
    cdef const char* start = framer.at
    cdef char byte = copy_byte(framer)
    while True:
        copy_up_to(framer, min(next_line_end(framer), next_quote(framer)))
        if framer.at == framer.end:
            return OPEN_QUOTE if framer.final else UNFINISHED_ROW
        byte = copy_byte(framer)
        if byte == c'\r' or (byte == c'\n' and (framer.at - 2)[0] != c'\r'):
            framer.line += 1
        elif byte == framer.quote and framer.at < framer.end and framer.at[0] == byte:
            copy_byte(framer)
        elif byte == framer.quote:
            # A row of just "" is not blank: a table of one column spells a missing value so.
            framer.blank &= framer.at - start == 2 and (framer.cells > 1 or not at_row_end(framer))
            if framer.delimiter != c' ':
                skip_spaces(framer)
            if at_cell_end(framer):
                return WHOLE_ROWS
            if framer.final or framer.end - framer.at >= framer.long_bytes:
                return TEXT_AFTER_QUOTE
            return UNFINISHED_ROW  # The input may end inside a delimiter.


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
        if not at_row_end(framer) and framer.at[0] == framer.quote:
            fault = copy_quoted(framer)
            if fault:
                return fault
        else:
            copy_unquoted(framer)
        skip_spaces(framer)
        if at_row_end(framer):
            return WHOLE_ROWS
        framer.out[0] = c'\t' if framer.delimiter == c' ' else framer.delimiter
        framer.out += 1
        if framer.delimiter != c' ':
            framer.at += framer.long_bytes if at_long_delimiter(framer) else 1
            skip_spaces(framer)


cdef bint is_several_rows(const Framer* row, const char* start, char* scratch) noexcept nogil:
    """Whether each line of the row from `start` would be a row as wide, if nothing were quoted."""
    cdef Framer lines = row[0]
    cdef int64_t count = 0
    lines.at, lines.end, lines.quote = start, row.at, c'\n'
    while lines.at < lines.end:
        lines.out, lines.cells, lines.blank = scratch, 0, True
        copy_cells(&lines)
        if not lines.blank and lines.cells != row.cells:
            return False
        count += not lines.blank
        lines.at += lines.at < lines.end
    return count > 1


cdef inline int64_t count_byte(const char* text, int64_t size, char byte) noexcept nogil:
    # A sum of one byte lets the compiler compare a whole register at a time.
    cdef int64_t i, strip, total = 0
    cdef uint8_t count
    while size:
        strip, count = min(size, 240), 0
        for i in range(strip):
            count += text[i] == byte
        total, text, size = total + count, text + strip, size - strip
    return total


cdef inline RowFault copy_as_written(Framer* framer) noexcept nogil:
    """Copy a row that has no spaces to drop, from quote to quote. This is the usual case."""
    cdef const char* row = framer.at
    cdef const char* end
    cdef const char* byte
    cdef RowFault fault
    framer.cells = 1
    while True:
        byte, end = framer.at, min(next_line_end(framer), next_quote(framer))
        framer.cells += count_byte(byte, end - byte, framer.delimiter)
        while framer.blank and byte < end:
            framer.blank = byte[0] == framer.delimiter or is_space(framer, byte[0])
            byte += 1
        copy_up_to(framer, end)
        if at_row_end(framer):
            return WHOLE_ROWS
        if end == row or (end - 1)[0] == framer.delimiter:
            fault = copy_quoted(framer)
            if fault:
                return fault
        else:  # A quote inside a cell is only text.
            copy_byte(framer)
            framer.blank = False


cdef RowFault frame(Framer* framer, Spill* rows, int64_t most, char* scratch) noexcept nogil:
    """Copy up to `most` whole rows. After a fault, `framer` is at the start of the faulty row.

    A Row is appended to `rows` for each. If memory runs out, `rows.size` is set to -1.
    """
    cdef char* text = framer.out
    cdef Framer before
    cdef RowFault fault = WHOLE_ROWS
    cdef Row row
    while framer.at < framer.end and rows.size < most * <int64_t>sizeof(Row):
        before = framer[0]
        framer.cells, framer.blank = 0, True
        if framer.drop_spaces or framer.long_bytes:
            fault = copy_cells(framer)
        else:
            fault = copy_as_written(framer)
        # A carriage return at the very end may yet be followed by a newline.
        if not fault and not framer.final and framer.end - framer.at <= 1:
            fault = UNFINISHED_ROW
        if fault:
            framer[0] = before
            return fault
        if framer.line > before.line and not framer.merged_line:
            framer.merged_line = before.line * is_several_rows(framer, before.at, scratch)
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
    bytes data not None, bytes delimiter not None, bytes quote not None, bint drop_spaces,
    bint final, int64_t line, int most=1 << 30,
):
    """Frame up to `most` rows of `data`, which starts on `line`, and ends its file if `final`.

    Returns the tidied text, an array with (line, cells, end) for each row, how many bytes of `data`
    were used, the number of the next line, the RowFault that says why framing stopped, and the
    first line on which a quote joins whole rows. A long delimiter is written as the byte 0x1f.
    """
    if len(data) >> 31 or not delimiter or set(delimiter) & set(quote + b"\r\n"):
        raise ValueError("cannot frame so much text at once, or with this delimiter")
    cdef int64_t size = len(data) + 1, long_bytes = len(delimiter) if len(delimiter) > 1 else 0
    cdef Memory memory = reserve(size, 1), scratch = reserve(size, 0)
    cdef const char* start = data
    cdef Framer framer = Framer(
        start, start + len(data), memory.data, 0x1f if long_bytes else ord(delimiter), delimiter,
        long_bytes, ord(quote or b"\n"), drop_spaces or delimiter == b" ", final, line, 0, True, 0,
        NULL, NULL, NULL,
    )
    cdef RowFault fault
    with nogil:
        fault = frame(&framer, memory.spills, most, scratch.data)
    if memory.spills.size < 0:
        raise MemoryError
    text = RowType(np.uint8).view(memory, memory.data, framer.out - memory.data)
    rows = RowType(np.int64).view(
        memory, memory.spills.data or memory.data, memory.spills.size // sizeof(Row), 3
    )
    return text, rows, framer.at - start, framer.line, <int>fault, framer.merged_line


def has_hexadecimal(const uint8_t[::1] text not None):
    """Whether 0x or 0X stands in `text` with no digit before it."""
    cdef Py_ssize_t i, size = text.shape[0]
    if size < 2:
        return False
    cdef const uint8_t* data = &text[0]
    cdef uint8_t found = data[0] == c'0' and data[1] | 0x20 == c'x'
    with nogil:
        if not (memchr(data, c'x', size) or memchr(data, c'X', size)):
            size = 0
        for i in range(size - 2):
            found |= (
                (<uint8_t>(data[i] - c'0') > 9) & (data[i + 1] == c'0')
                & (data[i + 2] | 0x20 == c'x')
            )
    return bool(found)
