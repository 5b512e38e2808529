"""Results from all processes, whose last batches may differ in their numbers of rows."""

from __future__ import annotations

from typing import Any

import torch
from accelerate.utils import gather, recursively_apply


def gather_rows(data: Any) -> Any:
    """accelerate's `gather`, for tensors of any length along their first axis."""
    return recursively_apply(_gather_tensor, data, error_on_other_type=True)


def total(number: int, device: Any) -> int:
    """The sum of `number` over all processes."""
    return int(gather(torch.tensor([number], device=device)).sum())


def _gather_tensor(tensor: Any) -> Any:
    tensor = torch.atleast_1d(tensor)
    lengths = gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
    longest = max(lengths)
    if min(lengths) == longest:
        return gather(tensor)
    filling = tensor.new_zeros((longest - len(tensor), *tensor.shape[1:]))
    parts = gather(torch.cat([tensor, filling])).split(longest)
    return torch.cat([part[:length] for part, length in zip(parts, lengths, strict=True)])
