"""Lightning's `Trainer.fit` on two processes, with a Batcher as the loader."""

import lightning
import numpy as np
import torch

from batcher import Batcher

ROWS = 32


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.line = torch.nn.Linear(4, 1)
        self.rows_seen = []

    def train_dataloader(self):
        """Made here, where the rank is known. Lightning shares out only a `DataLoader`."""
        x = np.random.default_rng(0).standard_normal((ROWS, 4), dtype="float32")
        data = x, x.sum(axis=1, keepdims=True), range(ROWS)
        rank, world_size = self.global_rank, self.trainer.world_size
        return Batcher(data, 4, shuffle=True, seed=0, rank=rank, world_size=world_size).as_torch()

    def training_step(self, batch):
        x, y, rows = batch
        self.rows_seen += rows.tolist()
        return torch.nn.functional.mse_loss(self.line(x), y)

    def on_train_epoch_end(self):
        print(f"Rank {self.global_rank}, epoch {self.current_epoch}: rows {self.rows_seen}")
        self.rows_seen.clear()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def main():
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=3, barebones=True
    )
    trainer.fit(Regression())


if __name__ == "__main__":
    main()
