cdef enum:
    MOST_LINE_VALUES = 1 << 28  # Offsets within a line are int32.
    FARTHEST = 1 << 30  # No crop starts further than this from the first pixel.
    # A batch of images this large leaves the cache before it is used, so they bypass the cache.
    UNCACHED_IMAGE_BYTES = 1 << 18


cpdef enum Action:
    CROP
    FLIP_HORIZONTALLY
    FLIP_VERTICALLY
    CROP_RANDOM_BOX
    RESIZE_NEAREST
    RESIZE_BILINEAR


cdef struct Move:
    # The fields are those of `batcher._images.steps.Move`, which says what they mean.
    Action action
    int64_t height, width
    int64_t first_corner[2]
    int64_t corner_counts[2]
    bint reflects
    double chance
    double areas[2]
    double ratios[2]
    uint64_t key


cdef struct Workspace:
    # What one thread needs to transform an image. A resize writes to the canvas that is not in use.
    View view
    Resizer resizer
    Writer writer
    char* canvases[2]


@cython.final
cdef class ImageTransform:
    """Makes `moves` on contiguous images of one `shape` and dtype. Threads can share it.

    `shape` has a height, a width and a number of channels. With `scaling`, which is a scale and an
    offset for each channel, uint8 is written as float32.
    """

    cdef Move* moves
    cdef int move_count
    cdef bint channels_first
    cdef int64_t height, width, channels, item_bytes, source_bytes, result_bytes
    cdef int64_t longest, canvas_bytes  # the longest side on the way, and the largest resized image
    cdef cnp.ndarray scale, offset, zeros

    def __cinit__(self, moves, tuple shape not None, dtype, bint channels_first, scaling=None):
        dtype = np.dtype(dtype)
        self.height, self.width, self.channels = shape
        self.item_bytes, self.channels_first = dtype.itemsize, channels_first
        self.moves = <Move*>calloc(len(moves) + 1, sizeof(Move))
        if not self.moves:
            raise MemoryError
        sizes, resized = [shape[:2]], [(0, 0)]
        for move in moves:
            self.moves[self.move_count] = move._asdict()
            self.move_count += 1
            is_far_off = max(move.first_corner) > FARTHEST or min(move.first_corner) < -FARTHEST
            if is_far_off or min(*move.corner_counts, *move.ratios) <= 0:
                raise ValueError("a move needs a corner to choose, and positive ratios")
            if move.action in (Action.CROP, Action.RESIZE_NEAREST, Action.RESIZE_BILINEAR):
                sizes.append((move.height, move.width))
            elif move.action == Action.CROP_RANDOM_BOX:
                sizes.append((None, None))
            if move.action == Action.RESIZE_BILINEAR:
                resized += sizes
        height, width = sizes[len(sizes) - 1]
        sides = [side for size in sizes for side in size if side is not None]
        if height is None or min(*sides, shape[2], dtype.itemsize) < 1 or dtype.hasobject:
            raise ValueError("an image needs plain pixels, in a size that is known in the end")
        if max(sides) * shape[2] > MOST_LINE_VALUES:
            raise ValueError(f"a line of an image may have {MOST_LINE_VALUES:,} values at most")
        if (scaling is not None or len(resized) > 1) and dtype != np.uint8:
            raise ValueError("only uint8 is blended or scaled")
        self.longest = max(sides)
        self.canvas_bytes = max([h * w for h, w in resized if h is not None]) * shape[2]
        self.source_bytes = shape[0] * shape[1] * shape[2] * dtype.itemsize
        self.result_bytes = height * width * shape[2] * (dtype.itemsize if scaling is None else 4)
        self.zeros = np.zeros(self.longest * self.channels * self.item_bytes, np.uint8)
        if scaling is not None:
            by_channel = np.empty((2, width, self.channels), np.float32)
            by_channel[0], by_channel[1] = scaling
            in_planes = by_channel.transpose(0, 2, 1) if channels_first else by_channel
            self.scale, self.offset = np.ascontiguousarray(in_planes)

    def __dealloc__(self):
        free(self.moves)

    cdef int64_t lay_out(self, Workspace* work, char* memory) noexcept nogil:
        """Point `work` into `memory`, and return how many bytes of it that takes."""
        cdef int64_t places = self.longest * sizeof(int32_t), used = 0
        cdef int64_t values = (self.longest * self.channels + SPARE_FLOATS) * sizeof(float)
        cdef int64_t shuffles = (self.longest * self.channels // SHUFFLE_VALUES + 1)
        work.view.y.sources = <int32_t*>claim(memory, &used, places)
        work.view.y.spare = <int32_t*>claim(memory, &used, places)
        work.view.x.sources = <int32_t*>claim(memory, &used, places)
        work.view.x.spare = <int32_t*>claim(memory, &used, places)
        work.writer.offsets = <int32_t*>claim(memory, &used, values)
        work.writer.shuffles = <Shuffle*>claim(memory, &used, shuffles * sizeof(Shuffle))
        if self.canvas_bytes:
            work.resizer.y.firsts = <int32_t*>claim(memory, &used, places)
            work.resizer.x.firsts = <int32_t*>claim(memory, &used, places)
            work.resizer.y.weights = <float*>claim(memory, &used, WEIGHTS_PER_PLACE * places)
            work.resizer.x.weights = <float*>claim(memory, &used, WEIGHTS_PER_PLACE * places)
            work.resizer.blended = <float*>claim(memory, &used, values)
            work.resizer.resized = <float*>claim(memory, &used, values)
            work.canvases[0] = claim(memory, &used, self.canvas_bytes)
            work.canvases[1] = claim(memory, &used, self.canvas_bytes)
        work.view.channels, work.view.item_bytes = self.channels, self.item_bytes
        work.writer.zeros = cnp.PyArray_BYTES(self.zeros)
        work.writer.channels_first = self.channels_first
        work.writer.scale = work.writer.offset = NULL
        work.writer.uncached = self.result_bytes >= UNCACHED_IMAGE_BYTES
        work.writer.coming, work.writer.coming_bytes = NULL, 0
        if self.scale is not None:
            work.writer.scale = <const float*>cnp.PyArray_DATA(self.scale)
            work.writer.offset = <const float*>cnp.PyArray_DATA(self.offset)
        return used

    cdef int64_t workspace_bytes(self) noexcept nogil:
        cdef Workspace work
        return self.lay_out(&work, NULL)

    cdef void run(
        self, Workspace* work, const char* source, char* out, int64_t ticket
    ) noexcept nogil:
        cdef int i
        look_at(&work.view, source, self.height, self.width)
        for i in range(self.move_count):
            make_move(work, self.moves + i, stream_at(self.moves[i].key, ticket))
        write_view(&work.writer, &work.view, out)
        if work.writer.uncached:
            finish_uncached_stores()

    def __call__(self, cnp.ndarray source not None, cnp.ndarray out not None, int64_t ticket):
        """Write what `source` becomes to `out`, without the GIL. `ticket` decides the draws."""
        cdef Workspace work
        if not (cnp.PyArray_IS_C_CONTIGUOUS(source) and cnp.PyArray_ISCARRAY(out)):
            raise ValueError("the arrays must be contiguous, and the second aligned and writable")
        if (source.nbytes, out.nbytes) != (self.source_bytes, self.result_bytes):
            raise ValueError("the arrays are not of the sizes that the transform was made for")
        cdef char* memory = <char*>malloc(self.workspace_bytes())
        if not memory:
            raise MemoryError("cannot allocate the memory to transform an image in")
        with nogil:
            self.lay_out(&work, memory)
            self.run(&work, cnp.PyArray_BYTES(source), cnp.PyArray_BYTES(out), ticket)
            free(memory)


cdef inline char* claim(char* memory, int64_t* used, int64_t size) noexcept nogil:
    """The next `size` bytes of `memory`, which is NULL while they are only being counted."""
    cdef char* start = memory + used[0] if memory else NULL
    used[0] += round_to_line(size)
    return start


cdef void make_move(Workspace* work, const Move* move, uint64_t state) noexcept nogil:
    cdef View* view = &work.view
    cdef int64_t top, left
    if move.action == Action.CROP:
        top = move.first_corner[0] + random_below(&state, move.corner_counts[0])
        left = move.first_corner[1] + random_below(&state, move.corner_counts[1])
        crop_axis(&view.y, top, move.height, move.reflects)
        crop_axis(&view.x, left, move.width, move.reflects)
    elif move.action == Action.CROP_RANDOM_BOX:
        crop_random_box(view, &state, move.areas, move.ratios)
    elif move.action == Action.RESIZE_NEAREST:
        stretch_axis(&view.y, move.height)
        stretch_axis(&view.x, move.width)
    elif move.action == Action.RESIZE_BILINEAR:
        resize_onto_canvas(work, move.height, move.width)
    elif random_between(&state, 0, 1) < move.chance:
        flip_axis(&view.x if move.action == Action.FLIP_HORIZONTALLY else &view.y)


cdef inline char* free_canvas(Workspace* work) noexcept nogil:
    return work.canvases[work.view.pixels == work.canvases[0]]


cdef void resize_onto_canvas(Workspace* work, int64_t height, int64_t width) noexcept nogil:
    cdef View* view = &work.view
    cdef Writer plain = work.writer
    if view.y.length == height and view.x.length == width:
        return
    if not (is_unbroken(&view.y) and is_unbroken(&view.x)):
        plain.channels_first, plain.scale = False, NULL
        write_view(&plain, view, free_canvas(work))
        look_at(view, free_canvas(work), view.y.length, view.x.length)
    resize(&work.resizer, view, free_canvas(work), height, width)
    look_at(view, free_canvas(work), height, width)
