"""The native half of batcher. Kernels take pointers and counts, and run without the GIL."""

# What the operating system, the CPU and numpy provide.
include "kernels/system/platform.pxi"
include "kernels/system/memory.pxi"
include "kernels/system/scratch.pxi"
include "kernels/system/lifeline.pxi"

# Which rows come next: orders map positions to row numbers, and never touch data.
include "kernels/order/random.pxi"
include "kernels/order/order.pxi"
include "kernels/order/partition.pxi"
include "kernels/order/concatenated.pxi"
include "kernels/order/schedule.pxi"
include "kernels/order/permutation.pxi"
include "kernels/order/cuts.pxi"
include "kernels/order/block_shuffle.pxi"
include "kernels/order/shuffle_buffer.pxi"
include "kernels/order/sample.pxi"
include "kernels/order/pools.pxi"

# How rows become batches: one collator for each kind of column.
include "kernels/collate/collator.pxi"
include "kernels/collate/dense.pxi"
include "kernels/collate/cast.pxi"
include "kernels/collate/integers.pxi"
include "kernels/collate/picked.pxi"
include "kernels/collate/concatenated.pxi"
include "kernels/collate/windows.pxi"
include "kernels/collate/ragged.pxi"
include "kernels/collate/padded.pxi"
include "kernels/collate/packed.pxi"
include "kernels/collate/text.pxi"

# Images: a view of the source is cropped and flipped, perhaps resized, and then written once.
include "kernels/images/view.pxi"
include "kernels/images/resize.pxi"
include "kernels/images/write.pxi"
include "kernels/images/transform.pxi"
include "kernels/images/collator.pxi"

# Files: mapping them, TFRecord and Example both ways, and the rows of delimited text.
include "kernels/formats/mapping.pxi"
include "kernels/formats/crc32c.pxi"
include "kernels/formats/tfrecord.pxi"
include "kernels/formats/protobuf.pxi"
include "kernels/formats/example.pxi"
include "kernels/formats/encode.pxi"
include "kernels/formats/rows.pxi"

# Who does the work: threads fill batches ahead of the iterator that hands them out.
include "kernels/runtime/calls.pxi"
include "kernels/runtime/tree.pxi"
include "kernels/runtime/paging.pxi"
include "kernels/runtime/pool.pxi"
include "kernels/runtime/bounds.pxi"
include "kernels/runtime/gather.pxi"
include "kernels/runtime/cursor.pxi"
