"""The rule of `matrix.py` under Lightning. Run as a script, this file is one of two ranks."""

import copy
import gc
import itertools
import json
import logging
import pickle
import random
import re
import runpy
import sys
import threading
import warnings
import weakref
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from helpers import TESTS
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities import CombinedLoader
from matrix import FINITE_KINDS, KINDS, ROWS, flat, join_ranks, loader_of, plain_loops, run_ranks

from batcher import Batcher, Dataset, Permutation

# Lightning has advice on every run. Warnings from batcher stay errors.
pytestmark = pytest.mark.filterwarnings(
    "ignore", "error:.*(may miss rows|world_size|endless|dropped after|may overlap)"
)
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)

EVERY_ROW = list(range(1, ROWS + 1))


def listed(batch):
    return batch.tolist() if hasattr(batch, "tolist") else batch and list(map(listed, batch))


class Noting(lightning.LightningModule):
    """Notes its batches."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.trained, self.evaluations = [], []

    def training_step(self, batch):
        self.trained.append(listed(batch))
        return self.weight.sum()

    def on_validation_start(self):
        self.evaluations.append([])

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.evaluations[-1].append(listed(batch))

    def on_validation_end(self):
        if self.trainer.sanity_checking:
            self.evaluations.pop()

    on_test_start = on_predict_start = on_validation_start
    test_step = predict_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


class EstimatingSteps(Noting):
    """As for OneCycleLR. Lightning then sets its loaders up before it reads a checkpoint."""

    def configure_optimizers(self):
        assert self.trainer.estimated_stepping_batches
        return super().configure_optimizers()


class SavingEverywhere(lightning.Callback):
    """Saves in every hook between steps, and notes how many steps each checkpoint has."""

    def __init__(self, folder):
        self.folder, self.saved = folder, []

    def save(self, trainer, module, hook):
        path = self.folder / f"{len(self.saved)} {hook}.ckpt"
        trainer.save_checkpoint(path)
        self.saved.append((path, len(module.trained)))

    def on_train_epoch_start(self, trainer, module):
        self.save(trainer, module, "start")

    def on_train_batch_end(self, trainer, module, *_):
        self.save(trainer, module, "step")

    def on_validation_end(self, trainer, module):
        if not trainer.sanity_checking:
            self.save(trainer, module, "validation")

    def on_train_epoch_end(self, trainer, module):
        self.save(trainer, module, "epoch")


def trainer_of(**options):
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    return lightning.Trainer(accelerator="cpu", **{"enable_checkpointing": False} | quiet | options)


def fit(train, validation=None, *, resume=None, module=Noting, **options):
    made = module()
    trainer_of(**options).fit(made, train, validation, ckpt_path=resume)
    return made


def assert_resumes_everywhere(build, folder, validation=lambda: None, **options):
    """The batches of the unbroken run."""
    saver = SavingEverywhere(folder)
    unbroken = fit(build(), validation(), callbacks=[saver], **options)
    assert saver.saved
    for path, steps in saver.saved:
        resumed = fit(build(), validation(), resume=path, **options)
        assert resumed.trained == unbroken.trained[steps:], path.name
        for evaluation in resumed.evaluations:
            assert len(set(flat(evaluation))) == len(flat(unbroken.evaluations[0])), path.name
    return unbroken


def by_epoch(loader, epochs, at_most=40):
    """Lightning sets the epoch before each loop."""
    batches = []
    for epoch in range(epochs):
        loader.set_epoch(epoch)
        batches += plain_loops(loader, 1, at_most)
    return batches


LIMITS = {
    "epochs": {"max_epochs": 3},
    "steps": {"max_steps": 11},
    "short epochs": {"max_epochs": 3, "limit_train_batches": 3},
    "short epochs and steps": {"max_steps": 8, "limit_train_batches": 3},
    "validation inside epochs": {"max_steps": 9, "val_check_interval": 3},
    "reloading": {
        "max_epochs": 3,
        "limit_train_batches": 5,
        "reload_dataloaders_every_n_epochs": 1,
    },
}


@pytest.mark.parametrize("validates", [False, True], ids=["alone", "with validation"])
@pytest.mark.parametrize(
    ("kind", "limit"),
    [pair for pair in itertools.product(KINDS, LIMITS) if pair != ("endless", "epochs")],
)
def test_fit_resumes_from_every_checkpoint(kind, limit, validates, tmp_path):
    def build(kind=kind):
        return loader_of(kind, tmp_path).as_torch()

    def validation():
        return (
            build(kind if kind in ("filtered", "streamed file") else "plain") if validates else None
        )

    options = LIMITS[limit]
    run = assert_resumes_everywhere(build, tmp_path, validation, **options)
    if kind == "endless":
        expected = plain_loops(build(), 1)[: options.get("max_steps", len(run.trained))]
    else:
        expected = by_epoch(build(), 3, options.get("limit_train_batches", 40))
    assert run.trained == expected[: options.get("max_steps")]
    if limit == "short epochs":
        assert len(run.evaluations) == 3 * validates
    assert all(sorted(flat(each)) == EVERY_ROW for each in run.evaluations)


@pytest.mark.parametrize("kind", KINDS)
def test_a_drawn_seed_and_estimated_steps_resume(kind, tmp_path):
    def build():
        return loader_of(kind, tmp_path, seed=None).as_torch()

    limit = {"limit_train_batches": 3} if kind == "endless" else {}
    assert_resumes_everywhere(build, tmp_path, module=EstimatingSteps, max_epochs=2, **limit)


@pytest.mark.parametrize("mode", ["max_size_cycle", "min_size", "max_size"])
@pytest.mark.parametrize(
    "kinds",
    [
        ("plain", "plain"),
        ("plain", "filtered"),
        ("filtered", "streamed file"),
        ("several epochs", "plain"),
        ("endless", "plain"),
    ],
    ids=" and ".join,
)
def test_several_loaders_resume(kinds, mode, tmp_path):
    def loaders():
        return [loader_of(kinds[0], tmp_path, 2), loader_of(kinds[1], tmp_path, count=5, seed=1)]

    def build():
        tensors = [each.as_torch() for each in loaders()]
        return tensors if mode == "max_size_cycle" else CombinedLoader(tensors, mode)

    run = assert_resumes_everywhere(build, tmp_path, max_steps=12)
    if mode == "max_size_cycle":
        assert [step[1] for step in run.trained[:5]] == plain_loops(loaders()[1], 3)[:5]
    if kinds[0] == "endless":
        assert [step[0] for step in run.trained] == plain_loops(loaders()[0], 1)[:12]


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_that_is_stopped_again_and_again(kind, tmp_path):
    unbroken = fit(loader_of(kind, tmp_path).as_torch(), max_steps=14).trained
    trained, checkpoint = [], None
    for stop in (1, 3, 4, 5, 8, 9, 14):
        module, trainer = Noting(), trainer_of(max_steps=stop)
        trainer.fit(module, loader_of(kind, tmp_path).as_torch(), ckpt_path=checkpoint)
        trainer.save_checkpoint(checkpoint := tmp_path / "last.ckpt")
        trained += module.trained
    assert trained == unbroken


@pytest.mark.parametrize("limit", ["short epochs", "short epochs and steps"])
@pytest.mark.parametrize("kind", ["plain", "endless", "filtered"])
@pytest.mark.parametrize("hook", ["step", "validation", "epoch", "start"])
def test_a_run_that_is_resumed_twice(hook, kind, limit, tmp_path):
    def run(name, resume=None):
        saver = SavingEverywhere(tmp_path / name)
        loaders = loader_of(kind, tmp_path), loader_of("plain", tmp_path)
        options = {"max_epochs": 3} | LIMITS[limit]
        return fit(*loaders, resume=resume, callbacks=[saver], **options).trained, saver.saved

    unbroken, saved = run("first")
    first = next(path for path, steps in saved if steps == 3 and hook in path.name)
    for path, steps in run("second", first)[1]:
        assert run("third", path)[0] == unbroken[3 + steps :], path.name


@pytest.mark.parametrize("batch_size", [1, 4, 20])
def test_another_batch_size_gives_the_rest_of_the_epoch(batch_size, tmp_path):
    saver = SavingEverywhere(tmp_path)
    fit(Batcher(range(20), 2), callbacks=[saver], max_epochs=1)
    path = next(path for path, steps in saver.saved if steps == 3)
    run = fit(Batcher(range(20), batch_size), Batcher([1], 1), resume=path, max_epochs=2)
    assert (flat(run.trained), len(run.evaluations)) == ([*range(6, 20), *range(20)], 2)
    with pytest.warns(UserWarning, match="may miss rows"):
        fit(Batcher(range(20), 2), resume=path, max_epochs=2, limit_train_batches=5)


def test_accumulated_groups_are_those_of_an_unbroken_run(tmp_path):
    class NotingSteps(Noting):
        def training_step(self, batch):
            return super().training_step(np.array([self.global_step, self.current_epoch, *batch]))

    saver, options = SavingEverywhere(tmp_path), {"accumulate_grad_batches": 3, "max_epochs": 3}
    run = fit(loader_of("filtered", tmp_path), module=NotingSteps, callbacks=[saver], **options)
    for path, steps in saver.saved:
        if steps % 4 in (0, 3):
            resumed = fit(
                loader_of("filtered", tmp_path), module=NotingSteps, resume=path, **options
            )
            assert resumed.trained == run.trained[steps:], path.name


def test_a_subclass_with_its_own_loop_resumes_as_a_plain_loop_does(tmp_path):
    class Doubling(Batcher):
        def __iter__(self):
            return (2 * batch for batch in super().__iter__())

    saver = SavingEverywhere(tmp_path)
    fit(Doubling(range(6), 2), callbacks=[saver], max_epochs=1)
    resumed = fit(Doubling(range(6), 2), resume=saver.saved[1][0], max_epochs=1)
    assert resumed.trained == [[4, 6], [8, 10]]


def test_a_module_whose_method_is_mapped_is_freed():
    class Augmenting(Noting):
        def train_dataloader(self):
            return Batcher(range(8), 2, epochs=None).map(self.augment).prefetch(2)

        def augment(self, batch):
            return batch

    module = weakref.ref(fit(None, module=Augmenting, max_steps=2))
    gc.collect()
    assert module() is None


def test_a_trainer_can_be_pickled_after_a_fit():
    trainer = trainer_of(max_steps=1)
    trainer.fit(Noting(), Batcher(range(8), 2))
    assert pickle.loads(pickle.dumps(trainer)).global_step == 1


def test_endless_data_that_also_validates_is_not_taken_from_training(tmp_path):
    loader = loader_of("endless", tmp_path)
    options = {"max_steps": 9, "val_check_interval": 2, "limit_val_batches": 2}
    run = fit(loader.as_torch(), loader.as_torch(), **options)
    assert run.trained == plain_loops(loader_of("endless", tmp_path), 1, 9)
    assert list(map(len, run.evaluations)) == [2] * 4


def test_a_checkpoint_from_inside_a_validation_step_is_reported(tmp_path):
    class SavingInside(Noting):
        def validation_step(self, batch, batch_idx):
            if batch_idx == 2:
                self.trainer.save_checkpoint(tmp_path / "inside.ckpt")

    def run(**options):
        return fit(loader_of("plain", tmp_path), loader_of("plain", tmp_path), **options).trained

    run(module=SavingInside, max_epochs=1)
    with pytest.warns(UserWarning, match="inside a validation step"):
        assert run(resume=tmp_path / "inside.ckpt", max_epochs=2) == run(max_epochs=2)[4:]


def test_overfitting_on_shuffled_batches_is_reported(tmp_path):
    with pytest.warns(UserWarning, match="overfit_batches cannot"):
        fit(loader_of("plain", tmp_path), overfit_batches=1, max_epochs=1)


class Failing(Noting):
    def training_step(self, batch):
        if self.global_step == self.fails_at:
            raise MemoryError
        return super().training_step(batch)


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_that_fails_at_every_step_trains_on_that_step_again(kind, tmp_path):
    limits = {"max_steps": 10} if kind == "endless" else {"max_epochs": 2}
    unbroken = fit(loader_of(kind, tmp_path).as_torch(), **limits).trained
    trained, checkpoint = [], None
    for step in range(1, len(unbroken)):
        module, trainer = Failing(), trainer_of(**limits)
        module.fails_at = step

        class Saving(lightning.Callback):
            def on_exception(self, trainer, *_):
                trainer.save_checkpoint(tmp_path / "last.ckpt")

        trainer.callbacks.append(Saving())
        with pytest.raises(MemoryError):
            trainer.fit(module, loader_of(kind, tmp_path).as_torch(), ckpt_path=checkpoint)
        trained, checkpoint = trained + module.trained, tmp_path / "last.ckpt"
    trained += fit(loader_of(kind, tmp_path).as_torch(), resume=checkpoint, **limits).trained
    assert trained == unbroken


class Stopping(lightning.Callback):
    """As `max_time` and a signal handler stop a run."""

    def __init__(self, step):
        self.step = step

    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop = trainer.global_step == self.step


@pytest.mark.parametrize("stop", ["max_steps", "should_stop"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_epoch_that_is_stopped_early_goes_on(kind, stop, tmp_path):
    def loaders():
        return loader_of(kind, tmp_path), loader_of("plain", tmp_path)

    limits = {"max_epochs": 2} | ({"limit_train_batches": 3} if kind == "endless" else {})
    unbroken = fit(*loaders(), **limits).trained
    for step in range(1, len(unbroken)):
        saver = ModelCheckpoint(tmp_path / str(step))
        stopping = {"max_steps": step} if stop == "max_steps" else {}
        callbacks = [saver] if stopping else [Stopping(step), saver]
        fit(*loaders(), callbacks=callbacks, enable_checkpointing=True, **limits, **stopping)
        resumed = fit(*loaders(), resume=saver.best_model_path, **limits)
        assert resumed.trained == unbroken[step:], step
        assert resumed.evaluations
        assert all(sorted(flat(each)) == EVERY_ROW for each in resumed.evaluations)


@pytest.mark.parametrize("seed", range(20))
def test_any_series_of_stops_gives_the_unbroken_run(seed, tmp_path):
    draw = random.Random(seed)
    kinds = draw.sample(KINDS, draw.choice([1, 1, 2]))
    options = {"module": draw.choice([Noting, EstimatingSteps]), "max_epochs": 5}
    options["limit_train_batches"] = 3 if "endless" in kinds else draw.choice([None, 3])
    options["val_check_interval"] = draw.choice([None, 2])
    options["reload_dataloaders_every_n_epochs"] = draw.choice([0, 0, 1])
    validates = draw.choice([False, True])

    def run(name, *callbacks, resume=None):
        saver = SavingEverywhere(tmp_path / name)
        train = [loader_of(kind, tmp_path, 3 + at) for at, kind in enumerate(kinds)]
        validation = loader_of("plain", tmp_path) if validates else None
        made = fit(train, validation, resume=resume, callbacks=[*callbacks, saver], **options)
        return made.trained, saver.saved

    unbroken, trained, checkpoint = run("unbroken")[0], [], None
    while len(trained) < 9:
        stop = len(trained) + draw.randint(1, 3)
        batches, saved = run(str(len(trained)), Stopping(stop), resume=checkpoint)
        checkpoint = draw.choice([path for path, steps in saved if steps == len(batches)])
        trained += batches
    assert trained + run("last", resume=checkpoint)[0] == unbroken


def test_a_last_epoch_that_cannot_go_on_is_reported(tmp_path):
    options = {"module": EstimatingSteps, "max_epochs": 2, "enable_checkpointing": True}
    saver = ModelCheckpoint(tmp_path)
    fit(loader_of("filtered", tmp_path), callbacks=[Stopping(2), saver], **options)
    with pytest.warns(UserWarning, match="will not resume it"):
        callbacks = [Stopping(7), saver]
        run = fit(
            loader_of("filtered", tmp_path),
            resume=saver.best_model_path,
            callbacks=callbacks,
            **options,
        )
    assert run.trained == by_epoch(loader_of("filtered", tmp_path), 2)[2:7]


@pytest.mark.parametrize("kind", KINDS)
def test_loaders_that_are_made_anew_in_each_epoch(kind, tmp_path):
    class Reloading(Noting):
        def train_dataloader(self):
            return loader_of(kind, tmp_path).as_torch()

    options = LIMITS["reloading"]
    run = assert_resumes_everywhere(lambda: None, tmp_path, module=Reloading, **options)
    assert run.trained == fit(loader_of(kind, tmp_path), **options).trained


def test_other_data_may_follow_a_checkpoint_from_the_end_of_an_epoch(tmp_path):
    saver = SavingEverywhere(tmp_path)
    fit(Batcher(range(4), 2), callbacks=[saver], max_epochs=1)
    assert fit(Batcher(range(3), 3), resume=saver.saved[-1][0], max_epochs=2).trained == [[0, 1, 2]]
    with pytest.raises(ValueError, match="another chain"):
        fit(Batcher(range(3), 3), resume=saver.saved[1][0], max_epochs=2)


@pytest.mark.parametrize("kind", ["plain", "several epochs"])
def test_checkpoints_whose_states_have_no_counts_resume(kind, tmp_path):
    """Release 0.1.0 saved what a plain loop does."""
    saver = SavingEverywhere(tmp_path)
    unbroken = fit(loader_of(kind, tmp_path), callbacks=[saver], max_epochs=2).trained
    length = len(loader_of(kind, tmp_path))
    for path, steps in [each for each in saver.saved if "start" not in each[0].name]:
        loader, (epoch, step) = loader_of(kind, tmp_path), divmod(steps - 1, length)
        loader.set_epoch(epoch)
        list(itertools.islice(loader, step + 1))
        checkpoint = torch.load(path)
        checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"] = [loader.state_dict()]
        torch.save(checkpoint, path)
        resumed = fit(loader_of(kind, tmp_path), resume=path, max_epochs=2)
        assert resumed.trained == unbroken[steps:], path.name


def test_a_checkpoint_holds_the_stored_state(tmp_path):
    saver = SavingEverywhere(tmp_path)
    fit(Batcher(range(10), 3, shuffle=True, seed=0), callbacks=[saver], max_epochs=2)
    checkpoint = torch.load(next(path for path, steps in saver.saved if steps == 6))
    stored = json.loads((TESTS / "stored" / "v1-lightning-counts.state").read_text())
    assert checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"] == [stored]


@pytest.mark.parametrize("kind", KINDS)
def test_a_state_saved_in_a_hook_is_just_after_that_step(kind, tmp_path):
    loader, states = loader_of(kind, tmp_path), []

    class Saving(Noting):
        def on_train_batch_end(self, *_):
            states.append(json.dumps(loader.state_dict()))

    trained = fit(loader, module=Saving, max_steps=3).trained
    for steps, state in enumerate([*states, json.dumps(loader.state_dict())][:-1], start=1):
        again = loader_of(kind, tmp_path)
        again.load_state_dict(json.loads(state))
        assert trained[:steps] + plain_loops(again, 1, 1) == plain_loops(
            loader_of(kind, tmp_path), 1, steps + 1
        )
    again = pickle.loads(pickle.dumps(loader)) if kind == "plain" else loader
    assert again.state_dict()["loop"] == json.loads(states[-1])["loop"]


def test_one_dataset_trains_and_validates(tmp_path):
    loaders = []

    def build():
        loaders.append(loader_of("plain", tmp_path))
        return loaders[-1]

    assert_resumes_everywhere(
        build, tmp_path, lambda: loaders[-1], max_epochs=2, val_check_interval=2
    )


def test_one_dataset_twice_in_a_list_is_refused():
    loader = Batcher(range(4), 2)
    with pytest.raises(ValueError, match=r"copy\.copy"):
        fit([loader, loader], max_epochs=1)
    assert fit([loader, copy.copy(loader)], max_epochs=1).trained == [[[0, 1]] * 2, [[2, 3]] * 2]


def test_a_batch_that_is_read_ahead_does_not_overwrite_the_last():
    buffer = np.zeros(2, int)

    def into_buffer(batch):
        buffer[:] = batch
        return buffer

    def build():
        return Dataset.range(6).filter(lambda _: True).batch(2).map(into_buffer).as_torch()

    run = fit(build(), build(), max_epochs=1)
    assert run.trained == run.evaluations[0] == [[0, 1], [2, 3], [4, 5]]


def test_a_step_that_takes_its_own_batches_resumes(tmp_path):
    class TakingTwo(Noting):
        def training_step(self, dataloader_iter):
            self.trained.append([next(dataloader_iter)[0].tolist() for _ in range(2)])
            return self.weight.sum()

    def build():
        return loader_of("endless", tmp_path).as_torch()

    run = assert_resumes_everywhere(build, tmp_path, module=TakingTwo, max_steps=5)
    assert flat(run.trained) == plain_loops(build(), 1, 10)


@pytest.mark.parametrize("method", ["validate", "test", "predict"])
def test_evaluation_sees_every_row_of_each_loader_once(method, tmp_path):
    loaders = [loader_of(kind, tmp_path).as_torch() for kind in FINITE_KINDS]
    for given in [*([each] for each in loaders), loaders]:
        module, options = Noting(), {} if method == "predict" else {"verbose": False}
        getattr(trainer_of(), method)(module, given, **options)
        assert module.evaluations == [flat(by_epoch(each, 1) for each in given)]


def test_each_call_on_endless_data_carries_on(tmp_path):
    loader, module = loader_of("endless", tmp_path), Noting()
    limits = dict.fromkeys(["limit_val_batches", "limit_test_batches", "limit_predict_batches"], 2)
    for _ in range(2):
        trainer_of(max_steps=3).fit(module, loader.as_torch())
        module.evaluations.append(module.trained[-3:])
        trainer_of(**limits).validate(module, loader, verbose=False)
        trainer_of(**limits).test(module, loader.as_torch(), verbose=False)
        trainer_of(**limits).predict(module, loader)
    assert flat(module.evaluations) == plain_loops(loader_of("endless", tmp_path), 1, 18)


def test_endless_validation_carries_on_and_the_sanity_check_takes_none_of_it(tmp_path):
    run = fit(Batcher([1], 1), loader_of("endless", tmp_path), max_epochs=3, limit_val_batches=3)
    assert flat(run.evaluations) == plain_loops(loader_of("endless", tmp_path), 1, 9)


def test_endless_evaluation_with_no_limit_is_reported(tmp_path):
    with pytest.raises(UserWarning, match="limit_val_batches"):
        trainer_of().validate(Noting(), loader_of("endless", tmp_path))


def test_a_long_run_keeps_no_batches_and_no_threads(tmp_path):
    loader = loader_of("filtered", tmp_path, 1, count=50).prefetch(2).as_torch()
    before = set(threading.enumerate())  # Those of earlier tests may end at any collection.
    short = loader_of("plain", tmp_path, 1, count=3)
    run = fit([loader, short], max_steps=2990)
    assert [step[0] for step in run.trained] == by_epoch(loader, 60, 50)[:2990]
    assert set(threading.enumerate()) <= before


def test_the_example_gives_ranks_a_new_order_in_each_epoch(tmp_path):
    printed = run_ranks(__file__, tmp_path, "example")
    rows = [list(map(json.loads, re.findall(r"rows (\[.*\])", text))) for text in printed]
    orders = [Permutation(32, 0, epoch)[:].reshape(-1, 2, 4) for epoch in range(3)]
    assert rows == [[order[:, rank].ravel().tolist() for order in orders] for rank in range(2)]


def test_two_processes_keep_the_rule(tmp_path):
    printed = run_ranks(__file__, tmp_path, "rule")
    first, second = (json.loads(text.splitlines()[-1]) for text in printed)
    for kind in KINDS:
        whole = loader_of(kind, tmp_path, 4)
        expected = plain_loops(whole, 1) if kind == "endless" else by_epoch(whole, 3)
        steps = zip(first[kind]["trained"], second[kind]["trained"], strict=True)
        assert list(map(flat, steps)) == expected[:7]
        for parts in zip(first[kind]["evaluations"], second[kind]["evaluations"], strict=True):
            assert sorted(flat(flat(parts))) == EVERY_ROW
        assert len(first[kind]["evaluations"]) >= 3


def keep_the_rule_as_a_rank(folder):
    ranks = {"rank": torch.distributed.get_rank(), "world_size": 2}
    ddp, results = {"devices": 2, "strategy": "ddp"}, {}
    for kind in KINDS:

        def build(kind=kind):
            return loader_of(kind, folder, 2, **ranks).as_torch()

        def validation(kind=kind):
            return build(kind if kind in ("filtered", "streamed file") else "plain")

        run = assert_resumes_everywhere(build, folder, validation, max_steps=7, **ddp)
        for method in ("validate", "test", "predict"):
            getattr(trainer_of(**ddp), method)(run, validation())
        results[kind] = {"trained": run.trained, "evaluations": run.evaluations}
    for own in (
        lambda: Batcher(Dataset.range(20).shard(2, ranks["rank"]), 3),
        lambda: Batcher(range(ranks["rank"], 20, 2), 3, shuffle=True, world_size=1),
    ):
        assert_resumes_everywhere(own, folder, max_epochs=2, **ddp)
    for undivided in (Batcher(range(4), 2), Dataset.range(4).batch(2)):
        with pytest.warns(UserWarning, match="every row.*world_size"):
            fit(undivided, max_steps=1, **ddp)
    print(json.dumps(results))


if __name__ == "__main__":
    join_ranks(Path(sys.argv[1]))
    if sys.argv[2] == "example":
        runpy.run_path(str(TESTS.parent / "examples" / "lightning_fit.py"), run_name="__main__")
    else:
        warnings.filterwarnings("error", ".*(may miss rows|world_size)")
        keep_the_rule_as_a_rank(Path(sys.argv[1]))
