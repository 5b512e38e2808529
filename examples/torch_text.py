"""A PyTorch loop over texts of differing lengths, padded to the longest in each batch."""

import numpy as np
import torch

from batcher import Dataset, Ragged

VOCABULARY = 50


def make_texts(count):
    """Token numbers, and as the label whether most of them are in the vocabulary's upper half."""
    rng = np.random.default_rng(0)
    texts = [rng.integers(VOCABULARY, size=2 * half + 1) for half in rng.integers(10, size=count)]
    labels = [np.mean(text >= VOCABULARY // 2) > 0.5 for text in texts]
    return Ragged.from_rows(texts), np.array(labels, "float32")


class BagOfWords(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = torch.nn.Parameter(torch.zeros(VOCABULARY))

    def forward(self, tokens, lengths):
        mask = torch.arange(tokens.shape[1]) < lengths[:, None]  # False where a text is padded
        return (self.scores[tokens] * mask).sum(dim=1)


def main():
    training, held_out = Dataset.from_tensor_slices(make_texts(2000)).split([0.8, 0.2])
    loader = training.shuffle(seed=0).padded_batch(32, lengths=True).as_torch()

    model = BagOfWords()
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    for _ in range(5):
        for (tokens, lengths), labels in loader:
            scores = model(tokens, lengths)
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(scores, labels).backward()
            optimizer.step()

    right = 0
    for (tokens, lengths), labels in held_out.padded_batch(64, lengths=True).as_torch():
        right += int(((model(tokens, lengths) > 0) == labels).sum())
    print(f"Held-out accuracy: {right / len(held_out):.1%}")


if __name__ == "__main__":
    main()
