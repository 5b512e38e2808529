"""The fastest loop that PyTorch allows: `index_select` beats `features[rows]`.

The tensors share the arrays' memory, and PyTorch spreads large copies over its default threads.
"""

import torch

NAME, KIND = "index_select", "hand loop"


def batches(features, labels, batch_size):
    features, labels = torch.from_numpy(features), torch.from_numpy(labels)
    for rows in torch.randperm(len(features)).split(batch_size):
        yield features.index_select(0, rows), labels.index_select(0, rows)
