"""PyTorch's DataLoader, fetching whole batches.

The docs of `Dataset` offer `__getitems__` to speed up batched loading. With it a batch is one
`index_select` a column, where the usual `TensorDataset` indexes each row and stacks them.
There are no worker processes: the docs prefer none for data in memory, and each batch would have
to cross between processes. Pinned memory helps only with a GPU.
"""

import torch
from torch.utils.data import DataLoader, TensorDataset

NAME, KIND = "DataLoader", "loader"


class WholeBatches(TensorDataset):
    def __getitems__(self, rows):
        rows = torch.tensor(rows)
        return [tensor.index_select(0, rows) for tensor in self.tensors]


def batches(features, labels, batch_size):
    dataset = WholeBatches(torch.from_numpy(features), torch.from_numpy(labels))
    return DataLoader(dataset, batch_size, shuffle=True, collate_fn=tuple)
