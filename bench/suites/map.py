"""One shuffled epoch of an object with a trivial `__getitem__`, called for each row."""

from functools import partial

from torch.utils.data import DataLoader

from batcher import Dataset
from bench.harness import Contender, compare
from bench.workloads import Workload, check_epoch

WORKLOAD = Workload(200_000, 10, "float32", 32)


class Rows:
    def __init__(self, features, labels):
        self.features, self.labels = features, labels

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        return self.features[row], self.labels[row]


def mapped(rows):
    return Dataset.range(len(rows)).shuffle().map(rows.__getitem__).batch(WORKLOAD.batch_size)


def run():
    print(WORKLOAD)
    data = WORKLOAD.make()
    rows, check = Rows(*data), partial(check_epoch, *data, WORKLOAD.batch_size)
    loader = partial(DataLoader, rows, WORKLOAD.batch_size, shuffle=True)
    ours = Contender("batcher", partial(mapped, rows), check)
    rivals = {Contender("DataLoader", loader, check): 2}
    compare(WORKLOAD.rows, ours, rivals)
    compare(WORKLOAD.rows, Contender("as_torch", lambda: mapped(rows).as_torch(), check), rivals)
