"""The stored states and pickles that need torch."""

import pytest
import torch
from resuming import loaded
from test_stored import TORCH_CASES, stored, two_loops, unpickled


@pytest.mark.parametrize("name", TORCH_CASES)
def test_a_stored_state_and_pickle_give_the_tensors_that_followed(name):
    for dataset in loaded(stored(name)["state"], TORCH_CASES[name]()), unpickled(name):
        assert all(isinstance(column, torch.Tensor) for column in dataset.peek())
        assert two_loops(name, dataset) == stored(name)["loops"]
