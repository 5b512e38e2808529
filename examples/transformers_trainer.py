"""`transformers.Trainer` on padded token batches.

The one change from a usual script is where `Trainer` comes from. It also runs under `torchrun`.
"""

import tempfile

import numpy as np
from transformers import BertConfig, BertForSequenceClassification, TrainingArguments

from batcher import Dataset, Ragged
from batcher.huggingface import Trainer


def make_rows(count=1000):
    """Texts of 3 to 12 tokens. Those of class 1 are made of the upper half of the vocabulary."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=count)
    texts = [rng.integers(1, 10, rng.integers(3, 13)) + 10 * label for label in labels]
    tokens = Ragged.from_rows(texts)
    attended = Ragged(np.ones_like(tokens.values), tokens.offsets)
    columns = {"input_ids": tokens, "attention_mask": attended, "labels": labels}
    return Dataset.from_tensor_slices(columns)


def make_model():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    return BertForSequenceClassification(BertConfig(vocab_size=20, num_hidden_layers=1, **sizes))


def accuracy(results):
    return {"accuracy": 100 * np.mean(results.predictions.argmax(axis=1) == results.label_ids)}


def make_trainer(folder):
    training, held_out = make_rows().split([0.8, 0.2])
    arguments = TrainingArguments(
        folder,
        num_train_epochs=2,
        learning_rate=0.01,
        save_strategy="no",
        use_cpu=True,
        report_to=[],
    )
    return Trainer(
        make_model(),
        arguments,
        train_dataset=training.shuffle(seed=0).padded_batch(8),
        eval_dataset=held_out.padded_batch(64),
        compute_metrics=accuracy,
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        trainer = make_trainer(folder)
        trainer.train()
        print(f"Held-out accuracy: {trainer.evaluate()['eval_accuracy']:.1f}%")


if __name__ == "__main__":
    main()
