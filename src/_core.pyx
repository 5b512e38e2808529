"""The native half of batcher. Kernels take pointers and counts, and run without the GIL."""

# What the operating system, the CPU and numpy provide.
include "kernels/platform.pxi"
include "kernels/memory.pxi"

# Which rows come next: orders map positions to row numbers, and never touch data.
include "kernels/random.pxi"
include "kernels/order.pxi"
include "kernels/permutation.pxi"
include "kernels/shuffle_buffer.pxi"
include "kernels/sample.pxi"

# How rows become batches: one collator for each kind of column.
include "kernels/collator.pxi"
include "kernels/dense.pxi"
include "kernels/cast.pxi"
include "kernels/ragged.pxi"

# Files: mapping them, TFRecord and Example both ways, and the rows of delimited text.
include "kernels/mapping.pxi"
include "kernels/crc32c.pxi"
include "kernels/tfrecord.pxi"
include "kernels/protobuf.pxi"
include "kernels/example.pxi"
include "kernels/encode.pxi"
include "kernels/rows.pxi"

# Who does the work: threads fill batches ahead of the cursor that hands them out.
include "kernels/calls.pxi"
include "kernels/tree.pxi"
include "kernels/paging.pxi"
include "kernels/workers.pxi"
include "kernels/gather.pxi"
include "kernels/cursor.pxi"
