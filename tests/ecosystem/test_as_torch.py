"""`as_torch` hands batches over as tensors."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import assert_same, numbered, uneven_rows, wide_rows
from resuming import assert_resumes_at_every_step, loaded, saved_after
from scipy import sparse

from batcher import Batcher, Dataset, Ragged


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "complex64", ">f4"])
def test_numbers_become_tensors_and_text_stays(dtype):
    array = numbered((3, 2), dtype)
    batch = Batcher({"x": array, "name": list("abc")}, 3).as_torch().peek()
    assert_same(batch["x"].numpy(), array.astype(array.dtype.newbyteorder("=")))
    assert_same(batch["name"], np.array(list("abc"), object))


@pytest.mark.parametrize(
    "view",
    [np.flip, np.transpose, lambda x: x[:0:-1], lambda x: np.broadcast_to(x, (2, *x.shape))],
    ids=["flipped", "transposed", "flipped and cut", "read-only"],
)
@pytest.mark.parametrize("width", [1, 2])
def test_any_view_that_a_function_returns_becomes_a_tensor(view, width):
    """The last batch has one row, which numpy calls contiguous even when its stride is negative."""
    batches = Batcher(numbered((3, width), "float32"), 2).map(view)
    assert [each.tolist() for each in batches.as_torch()] == [each.tolist() for each in batches]


def test_single_rows_become_tensors():
    rows = Dataset.from_tensor_slices((np.eye(2), range(2))).as_torch()
    expected = list(zip(torch.eye(2).double(), torch.arange(2), strict=True))
    torch.testing.assert_close(list(rows), expected)


def test_a_tensor_is_the_batch_and_not_a_copy():
    arrays = []
    batches = Batcher(np.eye(6), 2).map(lambda batch: arrays.append(batch) or batch)
    tensors = list(batches.as_torch())
    assert [tensor.data_ptr() for tensor in tensors] == [array.ctypes.data for array in arrays]


@pytest.mark.parametrize("num_threads", [0, 2])
def test_a_view_that_is_kept_is_never_overwritten(num_threads):
    loader = Batcher(wide_rows(600), 3, num_threads=num_threads).as_torch()
    kept = [batch[:, -1].detach() for step, batch in enumerate(loader) if step % 10 == 0]
    assert sum(len(batch) for batch in loader) == 600
    assert torch.equal(torch.stack(kept), torch.arange(600).reshape(-1, 3)[::10])


def test_a_tensor_in_use_on_another_thread_is_never_overwritten():
    loader = Batcher(wide_rows(600), 3, num_threads=2).as_torch().prefetch(2)
    with ThreadPoolExecutor(1) as consumer:
        medians = [consumer.submit(torch.median, batch, dim=1) for batch in loader]
    assert torch.equal(torch.cat([job.result().values for job in medians]), torch.arange(600))


@pytest.mark.parametrize("inner", [(), (2,)])
def test_ragged_becomes_a_jagged_nested_tensor(inner):
    rows = uneven_rows(10, inner, "float32")
    batches = list(Batcher(Ragged.from_rows(rows), 4).as_torch())
    assert {batch.layout for batch in batches} == {torch.jagged}
    assert_same([row.numpy() for batch in batches for row in batch.unbind()], rows)


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
@pytest.mark.parametrize("indices", [[0, 1, 3, 0, 2], [3, 0, 3, 2, 0]], ids=["sorted", "unsorted"])
def test_sparse_becomes_valid_sparse_csr(indices):
    matrix = sparse.csr_array((np.arange(1.0, 6), indices, [0, 3, 3, 5]), shape=(3, 4))
    batch = Batcher(matrix, 3).as_torch().peek()
    assert batch.layout == torch.sparse_csr
    parts = batch.crow_indices(), batch.col_indices(), batch.values()
    checked = torch.sparse_csr_tensor(*parts, batch.shape, check_invariants=True)
    assert_same(checked.to_dense().numpy(), matrix.toarray())


def test_columns_and_the_mask_go_to_the_device():
    batch, mask = Batcher(np.eye(3), 4, pad_last=True).as_torch("meta").peek()
    assert (batch.device.type, batch.shape) == ("meta", (4, 3))
    assert (mask.device.type, mask.dtype) == ("meta", torch.bool)


def one_rank():
    return Batcher(range(21), 3, shuffle=True, seed=0, pad_last=True, rank=1, world_size=2)


def test_resume_and_pickle():
    assert_resumes_at_every_step(lambda: one_rank().as_torch())
    expected = [tuple(map(torch.from_numpy, element)) for element in one_rank()]
    resumed = loaded(saved_after(1, one_rank().as_torch()), one_rank().as_torch())
    torch.testing.assert_close(list(resumed), expected[1:])
    torch.testing.assert_close(list(pickle.loads(pickle.dumps(one_rank().as_torch()))), expected)
