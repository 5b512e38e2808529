"""A loop under accelerate, with gradient accumulation. It also runs under `accelerate launch`.

The one change from a usual script is `prepare`, for the loaders.
"""

import torch
from accelerate import Accelerator
from transformers_trainer import make_model, make_rows

from batcher.huggingface import prepare


def main():
    accelerator = Accelerator(gradient_accumulation_steps=3)
    model = make_model()
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=0.01))
    training, held_out = make_rows().split([0.8, 0.2])
    train_loader = prepare(accelerator, training.shuffle(seed=0).padded_batch(8))
    eval_loader = prepare(accelerator, held_out.padded_batch(64))

    for _ in range(3):
        for batch in train_loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(**batch).loss)
                optimizer.step()
                optimizer.zero_grad()

    model.eval()
    with torch.no_grad():
        hits = [
            accelerator.gather_for_metrics(model(**batch).logits.argmax(1) == batch["labels"])
            for batch in eval_loader
        ]
    accelerator.print(f"Held-out accuracy: {100 * torch.cat(hits).float().mean():.1f}%")


if __name__ == "__main__":
    main()
