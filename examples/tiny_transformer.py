"""The language model that the examples on sequences train, and texts that it can learn."""

import numpy as np
import torch
from torch import nn

VOCABULARY = 32


def counting_texts(count, stride=1):
    """Each counts up by `stride` from some token. Most are short, and none has a 0."""
    rng = np.random.default_rng(stride)
    lengths = rng.lognormal(2.5, 0.8, count).astype(int).clip(2, 64)
    return [1 + (rng.integers(99) + stride * np.arange(n)) % (VOCABULARY - 1) for n in lengths]


class TinyTransformer(nn.Module):
    """A token attends to those before it that have the same segment id."""

    def __init__(self, vocabulary, longest, width=32, heads=2):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(longest, width)
        self.layer = nn.TransformerEncoderLayer(width, heads, 2 * width, 0, batch_first=True)
        self.head, self.heads = nn.Linear(width, vocabulary), heads

    def forward(self, tokens, segment_ids, positions):
        attends = (segment_ids[:, :, None] == segment_ids[:, None, :]).tril()
        blocked = ~attends.repeat_interleave(self.heads, dim=0)
        return self.head(self.layer(self.tokens(tokens) + self.positions(positions), blocked))


def packed_loss(model, tokens, segment_ids, positions):
    """The next token is predicted only within a piece, which is where its position is not 0.

    The sum is divided by a constant, so that it weights tokens alike on any number of ranks.
    """
    logits, is_predicted = model(tokens, segment_ids, positions), positions[:, 1:] > 0
    targets = tokens[:, 1:].where(is_predicted, torch.tensor(-100))
    losses = nn.functional.cross_entropy(logits[:, :-1].transpose(1, 2), targets, reduction="sum")
    return losses / tokens.numel()
