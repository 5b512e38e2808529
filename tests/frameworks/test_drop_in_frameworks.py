"""Lightning and accelerate give `batcher.torch.DataLoader` the batches that they give torch's."""

import json
import sys
from pathlib import Path

import pytest
import torch
from matrix import join_ranks, run_ranks
from torch.utils import data

from batcher.torch import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = 22


def loader_of(loader_class, **options):
    torch.manual_seed(0)
    dataset = data.TensorDataset(torch.randn(ROWS, 3), torch.arange(ROWS))
    return loader_class(dataset, 4, **options)


def under_lightning(loader_class, ranks):
    import lightning
    from lightning.pytorch.plugins.environments import TorchElasticEnvironment

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.line, self.seen = torch.nn.Linear(3, 1), []

        def training_step(self, batch):
            assert type(self.trainer.train_dataloader) is loader_class
            self.seen.append(batch[1].tolist())
            return self.line(torch.nn.functional.dropout(batch[0])).square().mean()

        def validation_step(self, batch):
            self.seen.append(batch[1].tolist())

        def predict_step(self, batch):
            return batch[1].tolist()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    loaders = loader_of(loader_class, shuffle=True), loader_of(loader_class)
    shared = {"devices": 2, "strategy": "ddp", "plugins": TorchElasticEnvironment()}
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    options = quiet | {"enable_model_summary": False} | (shared if ranks > 1 else {})
    model, trainer = Model(), lightning.Trainer(max_epochs=2, accelerator="cpu", **options)
    trainer.fit(model, *loaders)
    return model.seen, trainer.predict(model, loaders[1]), model.line.weight.tolist()


def under_accelerate(loader_class, ranks):
    from accelerate import Accelerator

    accelerator, loader = Accelerator(cpu=True), loader_of(loader_class, shuffle=True)
    assert accelerator.num_processes == ranks
    line = torch.nn.Linear(3, 1)
    optimizer = torch.optim.SGD(line.parameters(), lr=0.1)
    model, optimizer, loader = accelerator.prepare(line, optimizer, loader)
    seen = []
    for _ in range(2):
        for inputs, rows in loader:
            accelerator.backward(model(inputs).square().mean())
            optimizer.step()
            seen.append(accelerator.gather_for_metrics(rows).tolist())
    assert sorted(row for batch in seen for row in batch) == sorted([*range(ROWS)] * 2)
    return seen, line.weight.tolist()


JOBS = {"lightning": under_lightning, "accelerate": under_accelerate}


@pytest.mark.parametrize("framework", JOBS)
def test_on_one_process(framework):
    assert JOBS[framework](DataLoader, 1) == JOBS[framework](data.DataLoader, 1)


@pytest.mark.parametrize("framework", JOBS)
def test_on_two_processes(framework, tmp_path):
    first, second = (
        json.loads(each.splitlines()[-1]) for each in run_ranks(__file__, tmp_path, framework)
    )
    for ours, torchs in (first, second):
        assert ours == torchs
    assert first[0][-1] == second[0][-1]
    if framework == "lightning":
        predicted = [row for ours, _ in (first, second) for batch in ours[1] for row in batch]
        assert sorted(predicted) == [*range(ROWS)]


if __name__ == "__main__":
    join_ranks(Path(sys.argv[1]))
    print(json.dumps([JOBS[sys.argv[2]](each, 2) for each in (DataLoader, data.DataLoader)]))
