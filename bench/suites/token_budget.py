"""An epoch of a small transformer on the CPU, in which only the batches differ."""

from functools import partial

import numpy as np
import torch
from torch import nn

from batcher import Dataset, Ragged
from bench.harness import Contender, race, report, require, speedups
from bench.suites.sequences import LONGEST, MAX_TOKENS, make_texts

ROWS, VOCABULARY, WIDTH, HEADS = 2000, 256, 64, 2
# The largest batch of either kind then has as many tokens, and so needs as much memory.
BATCH_SIZE = MAX_TOKENS // LONGEST


class LanguageModel(nn.Module):
    """One causal layer. Padding comes after the tokens, so none of them attends to it."""

    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LONGEST, WIDTH)
        self.projections, self.head = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, VOCABULARY)
        hidden = nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(nn.LayerNorm(WIDTH), *hidden)

    def forward(self, tokens):
        x = self.tokens(tokens) + self.positions.weight[: tokens.shape[1]]
        parts = self.projections(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + attended.transpose(1, 2).flatten(2)
        return self.head(x + self.feed_forward(x))


def train(batches):
    """Yields the real tokens, the places and the loss of each step."""
    torch.manual_seed(0)
    model = LanguageModel()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for tokens in batches.as_torch():
        logits, targets = model(tokens).flatten(0, 1), nn.functional.pad(tokens[:, 1:], (0, 1))
        loss = nn.functional.cross_entropy(logits, targets.ravel(), ignore_index=0)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield int(tokens.count_nonzero()), tokens.numel(), loss.item()


def check(name, token_count, steps):
    real, places, losses = zip(*steps, strict=True)
    require(sum(real) == token_count, "tokens are lost or doubled")
    require(np.mean(losses[-3:]) < losses[0] / 2, "the model does not learn")
    report(f"{name}, {len(real)} steps", [100 * sum(real) / sum(places)], "% real")


def run():
    offsets = make_texts(ROWS).offsets
    texts = Ragged(1 + np.arange(offsets[-1]) % (VOCABULARY - 1), offsets)
    print(f"{ROWS:,} rows, {offsets[-1]:,} tokens, {WIDTH} wide")
    rows = Dataset.from_tensor_slices(texts).shuffle(seed=0)
    loaders = {
        "token budget": rows.batch_by_length(max_tokens=MAX_TOKENS),
        "padded": rows.padded_batch(BATCH_SIZE),
    }
    seconds = race(
        [
            Contender(name, partial(train, batches), partial(check, name, offsets[-1]))
            for name, batches in loaders.items()
        ]
    )
    for name, samples in seconds.items():
        report(name, samples, "s")
    report("token budget / padded", speedups(seconds, "token budget", "padded"), "x", at_least=2.5)
