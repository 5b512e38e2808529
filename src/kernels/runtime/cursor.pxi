cdef object NOTHING = object()
cdef int64_t turns = 0  # how often a loop was advanced after another was


class Closed(BaseException):
    """Unwinds the work for a loop that another thread has closed."""


cdef class LoopBase:
    """How far a loop has got. It outlives the loop's iterator, and does not keep it alive.

    Without the GIL, its critical section guards it and the state of its iterator. No Python code
    runs inside that, so another thread can always get in to close the loop.
    """

    # The last element handed out was number `taken`, from 1, of the block that has `marks`.
    cdef object marks
    cdef int64_t taken
    cdef readonly int64_t elements
    cdef readonly int64_t turn  # the loop that was advanced last has the highest
    cdef readonly bint ended, failed, closed
    cdef readonly double wait_seconds
    cdef double began, stopped

    @property
    def progress(self):
        """`marks` and `taken`, from one moment."""
        with cython.critical_section(self):
            marks, taken = self.marks, self.taken
        return marks, taken

    def check_open(self):
        if self.closed:
            raise Closed

    @property
    def total_seconds(self):
        return (self.stopped or seconds_now()) - self.began if self.began else 0.0


cdef class IteratorBase:
    """Hands out the elements of `pieces`, a generator of (marks, iterator), and counts them.

    Consecutive iterators of one block come with the same `marks` object.
    """

    cdef LoopBase loop
    cdef object pieces, marks, piece
    cdef int64_t taken
    cdef int forks
    cdef bint busy

    def __cinit__(self, LoopBase loop not None, pieces):
        self.loop, self.pieces, self.forks = loop, pieces, fork_count

    def __del__(self):
        self.shut()

    def __iter__(self):
        return self

    def __next__(self):
        cdef LoopBase loop = self.loop
        cdef bint was_busy, closed
        if self.forks != fork_count:
            raise RuntimeError(
                "this iterator was made before the process forked; start a new loop in the child"
            )
        with cython.critical_section(loop):
            was_busy, closed = self.busy, loop.closed
            self.busy = was_busy or not closed
        if was_busy:
            raise RuntimeError(
                "this iterator is already in use; give each thread its own, or take turns"
            )
        if closed:
            raise StopIteration
        if not loop.turn or loop.turn != atomic_read(&turns):
            loop.turn = atomic_add(&turns, 1)
        try:
            if type(self.piece) is Gather and (<Gather>self.piece).ready:
                element = (<Gather>self.piece).next_ready()
            else:
                element = self.wait_for_element()
        except Closed:
            element = NOTHING
        except BaseException as error:
            loop.failed = True
            self.shut(from_inside=True)
            release_frames(error)
            raise
        _earlier_marks = loop.marks  # They are freed outside the critical section.
        # No Python code runs between here and the caller, so Ctrl-C cannot split the two.
        with cython.critical_section(loop):
            closed = loop.closed
            if not closed and element is not NOTHING:
                self.taken += 1
                loop.marks, loop.taken, self.busy = self.marks, self.taken, False
                loop.elements += 1
        if closed or element is NOTHING:
            loop.ended = not closed
            self.shut(from_inside=True)
            raise StopIteration
        return element

    cdef object wait_for_element(self):
        cdef double start = seconds_now()
        if not self.loop.began:
            self.loop.began = start
        element = NOTHING if self.piece is None else next(self.piece, NOTHING)
        while element is NOTHING:
            self.piece = None
            marks, self.piece = next(self.pieces, (None, None))
            if self.piece is None:
                break
            if marks is not self.marks:
                self.marks, self.taken = marks, 0
            element = next(self.piece, NOTHING)
        self.loop.wait_seconds += seconds_now() - start
        return element

    cdef shut(self, bint from_inside=False):
        """Close the loop. If a thread is inside `__next__`, it lets go of the work as it leaves."""
        cdef LoopBase loop = self.loop
        if loop is None:
            return
        piece = pieces = None
        with cython.critical_section(loop):
            if not loop.closed:
                loop.closed, loop.stopped = True, seconds_now()
            if from_inside or not self.busy:
                piece, pieces = self.piece, self.pieces
                self.piece, self.pieces, self.busy = None, None, False
        if self.forks != fork_count:
            # The work is leaked in a forked child, because its clean-up could wait for locks that
            # no thread there will release.
            Py_INCREF((piece, pieces))

    def close(self):
        """End the loop now, and release its threads, files and memory."""
        self.shut()


def release_frames(error):
    """Keep a traceback that the user holds from holding our threads and files."""
    traceback = error.__traceback__
    while traceback is not None:
        frame = traceback.tb_frame
        if frame.f_globals.get("__name__", "").startswith("batcher."):
            try:
                frame.clear()
            except RuntimeError:  # The frame is still running, on another thread.
                pass
        traceback = traceback.tb_next
