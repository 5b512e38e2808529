"""`as_torch` hands batches over as tensors."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import assert_same, numbered, uneven_rows, wide_rows
from ml_dtypes import bfloat16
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


def converted(element, device=None):
    return Dataset.range(1).map(lambda _: element).as_torch(device).peek()


def test_arrays_inside_lists_become_tensors_and_the_rest_stays():
    boxes = np.arange(4.0)
    element = {"targets": [{"boxes": boxes, "id": 7}, [(boxes[::-1],)], "a"], "sizes": [1, 2]}
    batch = converted(element)
    torch.testing.assert_close(batch["targets"][0]["boxes"], torch.arange(4.0).double())
    torch.testing.assert_close(batch["targets"][1], [(torch.arange(4.0).double().flip(0),)])
    assert [type(each) for each in (batch["targets"][0]["id"], *batch["sizes"])] == [int] * 3
    assert batch["targets"][2] == "a"
    assert element["targets"][0]["boxes"] is boxes
    moved = converted([boxes, [torch.ones(2)]], "meta")
    assert moved[0].device.type == moved[1][0].device.type == "meta"


def test_a_list_that_holds_itself_is_refused():
    circle = []
    circle.append(circle)
    with pytest.raises(ValueError, match="contains itself"):
        converted(circle)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: {"a": (x,)}])
def test_masked_values_are_refused(wrap):
    with pytest.raises(TypeError, match=r"mask.*filled\(\)"):
        converted(wrap(np.ma.masked_equal([1.0, -999.0], -999)))
    with pytest.raises(TypeError, match="mask"):
        converted(wrap(np.ma.masked))


def test_a_masked_array_with_nothing_masked_is_its_values():
    assert converted(np.ma.masked_equal([1, 2], -999)).tolist() == [1, 2]


def test_a_sparse_array_of_one_axis_is_refused():
    with pytest.raises(TypeError, match=r"shape \(3,\).*batch first"):
        converted(sparse.coo_array(np.ones(3)))


HALVES = torch.randn(10, 3, generator=torch.Generator().manual_seed(0)).bfloat16()


@pytest.mark.parametrize(
    "build",
    [
        lambda: Dataset.from_tensor_slices(HALVES),
        lambda: Dataset.from_tensor_slices(HALVES.T.contiguous().T.requires_grad_()),
        lambda: Dataset.from_tensor_slices(HALVES.float().numpy().astype(bfloat16)),
        lambda: Dataset.from_tensor_slices(HALVES.float().numpy()).cast("bfloat16"),
        lambda: Dataset.range(10).map(lambda row: HALVES[row]),
        lambda: Dataset.range(10).map(lambda row: HALVES[row].float()).cast(bfloat16),
        lambda: Dataset.from_generator(lambda: iter(HALVES)).cache(),
        lambda: Batcher(HALVES, 3).as_torch().unbatch(),
        lambda: pickle.loads(pickle.dumps(Dataset.from_tensor_slices(HALVES))),
    ],
)
def test_bfloat16_goes_in_and_comes_out(build):
    batches = [batch for batch, _ in Batcher(build(), 4, pad_last=True).as_torch()]
    expected = torch.cat([HALVES, HALVES.new_zeros(2, 3)])
    torch.testing.assert_close(torch.cat(batches), expected, rtol=0, atol=0)


def test_single_and_uneven_rows_of_bfloat16():
    numbers = Dataset.from_tensor_slices(HALVES[:, 0])
    torch.testing.assert_close(list(numbers.as_torch()), list(HALVES[:, 0]))
    restacked = numbers.map(lambda number: number).batch(10).as_torch().peek()
    torch.testing.assert_close(restacked, HALVES[:, 0])
    rows = Dataset.from_tensor_slices(Ragged(HALVES[:3, 0], [0, 1, 3]))
    assert rows.batch(2).as_torch().peek().dtype == torch.bfloat16
    padded = rows.padded_batch(2, padding_values=0.1).as_torch().peek()
    assert padded[0, 1] == torch.tensor(0.1, dtype=torch.bfloat16)


@pytest.mark.parametrize("before_batch", [False, True])
def test_cast_to_bfloat16_rounds_each_step_as_torch_does(before_batch):
    pixels, offset = numbered((86, 3), "uint8"), [0, -0.5, 0.3]
    rows = Dataset.from_tensor_slices(pixels)
    rows = (rows if before_batch else rows.batch(86)).cast(bfloat16, scale=1 / 255, offset=offset)
    batch = (rows.batch(86) if before_batch else rows).as_torch().peek()
    scale, offset = (torch.tensor(each, dtype=torch.bfloat16) for each in (1 / 255, offset))
    assert torch.equal(batch, torch.from_numpy(pixels).bfloat16() * scale + offset)
    back = Batcher(batch, 86).cast("float32", scale=2).peek()
    assert_same(back, batch.float().numpy() * 2)


def test_bfloat16_without_its_package_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ImportError, match="pip install ml_dtypes"):
        Batcher(HALVES, 2)
