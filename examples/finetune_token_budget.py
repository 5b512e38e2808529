"""Fine-tune on a Hugging Face dataset, in batches that each hold about as many tokens."""

import datasets
import torch
import transformers
from tiny_transformer import VOCABULARY, counting_texts

from batcher import Dataset


def with_labels(row):
    """As a tokenizer would leave it. The first token stands for a prompt, which is not learned."""
    ids = row["input_ids"]
    return {"attention_mask": [1] * len(ids), "labels": [-100, *ids[1:]]}


def main():
    tokenized = datasets.Dataset.from_dict({"input_ids": counting_texts(1000)}).map(with_labels)
    rows = Dataset.from_table(tokenized).shuffle(seed=0)
    loader = rows.batch_by_length(max_tokens=256, padding_values={"labels": -100}).as_torch()

    torch.manual_seed(0)
    sizes = {"n_positions": 64, "n_embd": 32, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(vocab_size=VOCABULARY, **sizes, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config)  # or a model from_pretrained
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for epoch in range(2):
        real = places = 0
        for batch in loader:
            optimizer.zero_grad()
            loss = model(**batch).loss
            loss.backward()
            optimizer.step()
            real += int(batch["attention_mask"].sum())
            places += batch["input_ids"].numel()
        print(f"Epoch {epoch}: {real / places:.1%} real tokens")
    print(f"Last loss: {loss.item():.3f}")


if __name__ == "__main__":
    main()
