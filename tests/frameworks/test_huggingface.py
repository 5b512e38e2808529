"""The rule of `matrix.py` under accelerate and `transformers.Trainer`.

Run as a script, this file is one of two ranks, and makes the same checks of `CHECKS`.
"""

import itertools
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from accelerate import Accelerator, DataLoaderConfiguration, skip_first_batches
from accelerate.state import AcceleratorState, GradientState
from accelerate.utils import gather_object
from helpers import TESTS, run_python
from matrix import FINITE_KINDS, KINDS, flat, join_ranks, loader_of, plain_loops, run_ranks

import batcher
from batcher import Batcher, Dataset, Ragged
from batcher.huggingface import Trainer, prepare

pytestmark = pytest.mark.filterwarnings("ignore:.*pin_memory")

COUNT = 19  # rows, so that the last batch is short on one process and uneven on two


def world_size():
    return torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1


def new_accelerator(**options):
    if world_size() == 1:
        AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
    return Accelerator(cpu=True, **options)


def tokens_of(row):
    """Each row starts with its number."""
    tokens = np.full(2 + row % 4, row)
    return {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "labels": tokens}


def token_loader(kind, folder, count=COUNT, seed=0):
    """Padded batches, of two rows for each process, in the order of `expected_steps`."""
    rows = loader_of(
        kind if kind in ("filtered", "streamed file") else "plain",
        folder,
        1,
        count=count,
        seed=seed,
    )
    rows = rows.map(lambda batch: tokens_of(batch[0]))
    batches = rows.padded_batch(2, padding_values={"labels": -100})
    return batches.repeat({"several epochs": 2, "endless": None}.get(kind, 1))


def expected_steps(kind, folder, loops, count=COUNT):
    whole = loader_of(kind, folder, 2 * world_size(), count=count, world_size=1)
    return plain_loops(whole, loops, 60)


def global_steps(own_steps):
    """The rows of each step, over all processes."""
    return list(map(flat, zip(*gather_object([own_steps]), strict=True)))


class Model(transformers.GPT2LMHeadModel):
    """Notes its rows in training."""

    def forward(self, input_ids, attention_mask=None, labels=None, **options):
        if self.training:
            self.trained.append(input_ids[:, 0].tolist())
        return super().forward(input_ids, attention_mask=attention_mask, labels=labels, **options)


def new_model():
    torch.manual_seed(0)
    sizes = {"vocab_size": 32, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 1}
    model = Model(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, use_cache=False))
    model.trained, model.loss_type = [], "ForCausalLM"
    return model.train()


def weights_of(model):
    return torch.cat([each.detach().ravel() for each in model.parameters()])


# accelerate


def accelerate_run(kind, folder, *, resume=None, skips=False):
    """Two epochs, in groups of three batches. It saves after each step of the optimizer."""
    accelerator = new_accelerator(gradient_accumulation_steps=3)
    model = new_model()
    wrapped, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1))
    loader, saved = prepare(accelerator, token_loader(kind, folder)), []
    length = 6 if kind == "endless" else len(expected_steps(kind, folder, 1))
    first_epoch, done = divmod(resume or 0, length)
    if resume and not done and not skips and kind != "endless":
        first_epoch, done = first_epoch - 1, length  # The epoch that was saved in has no rest.
    if resume:
        accelerator.load_state(folder / f"{kind} {resume}")
    for epoch in range(first_epoch, 2):
        skips = skips and epoch == first_epoch
        batches = accelerator.skip_first_batches(loader, done) if skips else loader
        for step, batch in enumerate(batches, start=done + 1):
            with accelerator.accumulate(wrapped):
                accelerator.backward(wrapped(**batch).loss)
                optimizer.step()
                optimizer.zero_grad()
            assert accelerator.sync_gradients == (step % 3 == 0 or step == length)
            if accelerator.sync_gradients and not resume:
                saved.append(epoch * length + step)
                accelerator.save_state(folder / f"{kind} {saved[-1]}", safe_serialization=False)
            if kind == "endless" and step == length:
                break
        done = 0
    accelerator.wait_for_everyone()
    return global_steps(model.trained), weights_of(model), saved


def check_accelerate_resumes(kind, folder):
    steps, weights, saved = accelerate_run(kind, folder)
    assert steps == expected_steps(kind, folder, 2)[: 12 if kind == "endless" else None]
    for resume, skips in itertools.product(saved[:-1], [False, True]):
        resumed, resumed_weights, _ = accelerate_run(kind, folder, resume=resume, skips=skips)
        assert resumed == steps[resume:], (resume, skips)
        torch.testing.assert_close(resumed_weights, weights)


def check_skip_first_batches_needs_no_state(kind, folder):
    expected = expected_steps(kind, folder, 1)[:11]
    for skip in range(len(expected) + 1):
        loader = prepare(new_accelerator(), loader_of(kind, folder, 2, count=COUNT))
        rest = itertools.islice(skip_first_batches(loader, skip), 11 - skip)
        assert global_steps([batch.tolist() for batch in rest]) == expected[skip:]


def check_gather_for_metrics_has_every_row_once(kind, folder):
    accelerator = new_accelerator()
    for count, pad_last in [(20, False), (19, False), (19, True), (17, True)]:
        if kind == "endless" or (kind == "several epochs" and pad_last):
            continue
        loader = prepare(accelerator, loader_of(kind, folder, 2, count=count, pad_last=pad_last))
        rows = [accelerator.gather_for_metrics(each[0] if pad_last else each) for each in loader]
        assert torch.cat(rows).tolist() == flat(expected_steps(kind, folder, 1, count))


# Trainer


def new_trainer(folder, train=None, evaluation=None, *, metrics=None, **options):
    usual = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "logging_strategy": "no"}
    usual |= {"save_strategy": "no", "learning_rate": 0.01, "ddp_find_unused_parameters": False}
    arguments = transformers.TrainingArguments(str(folder), **usual | options)
    trainer = Trainer(new_model(), arguments, None, train, evaluation, compute_metrics=metrics)
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def check_trainer_resumes(kind, folder, seed=0):
    options = {"gradient_accumulation_steps": 3}
    options |= {"max_steps": 5} if kind == "endless" else {"num_train_epochs": 2}
    saving = {"save_strategy": "steps", "save_steps": 1, "eval_strategy": "steps", "eval_steps": 2}
    train, evaluation = token_loader(kind, folder, seed=seed), token_loader("plain", folder)
    output = folder / f"trainer {kind}"
    unbroken = new_trainer(output, train, evaluation, **options, **saving)
    unbroken.train()
    steps = global_steps(unbroken.model.trained)
    if seed is not None:
        assert steps == expected_steps(kind, folder, 2)[: 15 if kind == "endless" else None]
    length = len(steps) // (1 if kind == "endless" else 2)
    groups = [min(3, length - at) for at in range(0, length, 3)] * (len(steps) // length)
    assert unbroken.state.global_step == len(groups)
    unbroken.accelerator.wait_for_everyone()
    for step in range(1, len(groups)):
        resumed = new_trainer(output, token_loader(kind, folder, seed=seed), **options)
        resumed.train(resume_from_checkpoint=str(output / f"checkpoint-{step}"))
        assert global_steps(resumed.model.trained) == steps[sum(groups[:step]) :], step
        if world_size() == 1:
            torch.testing.assert_close(weights_of(resumed.model), weights_of(unbroken.model))


def check_trainer_evaluates_every_row_once(kind, folder):
    def metrics(results):
        return {"rows": len(results.predictions)}

    trainer = new_trainer(folder, metrics=metrics)
    if kind == "endless":
        with pytest.raises(ValueError, match=r"take\(\)"):
            trainer.evaluate(token_loader(kind, folder))
        return
    for count in (1, 17, 19, 20):
        expected = flat(expected_steps(kind, folder, 1, count))
        predicted = trainer.predict(token_loader(kind, folder, count))
        assert predicted.label_ids[:, 0].tolist() == expected
        assert trainer.evaluate(token_loader(kind, folder, count))["eval_rows"] == len(expected)


def check_trainer_weights_each_row_alike(_, folder):
    """Rows of one length, so that the mean over rows is the mean over tokens."""
    tokens = np.random.default_rng(0).integers(1, 32, (9, 5))
    data, trainer = {"input_ids": tokens, "labels": tokens}, new_trainer(folder)
    whole = trainer.model.eval()(torch.tensor(tokens), labels=torch.tensor(tokens))
    ranks = {"rank": trainer.args.process_index, "world_size": world_size()}
    loaders = [
        *(Batcher(data, size) for size in (1, 2, 3, 20)),
        Batcher(data, 4, pad_last=True),
        Batcher(data, 2, pad_last=True, **ranks),
        Batcher(data, 2, world_size=1).filter(lambda _: True),
    ]
    for loader in loaders:
        output = trainer.predict(loader)
        assert output.metrics["test_loss"] == pytest.approx(whole.loss.item(), rel=1e-5)
        np.testing.assert_allclose(output.predictions, whole.logits.detach(), atol=1e-5)


def check_a_row_that_fails_costs_no_other_row_its_evaluation(_, folder):
    def unless_8(row):
        tokens = np.full(4, 1 + int(row) + 0 // (int(row) - 8))
        return {"input_ids": tokens, "labels": tokens}

    loader = Batcher(Dataset.range(11).map(unless_8, on_error="skip"), 4, pad_last=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*it is skipped")
        labels = new_trainer(folder).predict(loader).label_ids[:, 0]
        accelerator = new_accelerator()
        steps = [accelerator.gather_for_metrics(each) for each in prepare(accelerator, loader)]
    gathered = torch.cat([batch["labels"][mask, 0] for batch, mask in steps])
    assert labels.tolist() == gathered.tolist() == [*range(1, 9), 10, 11]


def by_length(**options):
    rows = Dataset.range(1, 21).shuffle(seed=0).map(tokens_of)
    return rows.batch_by_length(padding_values={"labels": -100}, pool_size=8, **options)


def check_a_token_budget_is_for_each_process(_, folder):
    options = {"max_steps": 12, "save_strategy": "steps", "save_steps": 5}
    loader, evaluation = by_length(max_tokens=10).repeat(), by_length(max_tokens=10)
    trainer = new_trainer(folder / "budget", loader, **options)
    trainer.train()
    whole = by_length(max_tokens=10 * world_size(), size_multiple=world_size())
    whole = whole.distribute(0, 1).repeat().take(12)
    steps = [batch["input_ids"][:, 0].tolist() for batch in whole]
    assert global_steps(trainer.model.trained) == steps
    assert sorted(trainer.predict(evaluation).label_ids[:, 0]) == list(range(1, 21))
    resumed = new_trainer(folder / "budget", by_length(max_tokens=10).repeat(), max_steps=12)
    resumed.train(resume_from_checkpoint=str(folder / "budget" / "checkpoint-5"))
    assert global_steps(resumed.model.trained) == steps[5:]


CHECKS = [
    *itertools.product(
        [
            check_accelerate_resumes,
            check_skip_first_batches_needs_no_state,
            check_trainer_resumes,
            check_trainer_evaluates_every_row_once,
        ],
        KINDS,
    ),
    *itertools.product([check_gather_for_metrics_has_every_row_once], FINITE_KINDS),
    (check_trainer_weights_each_row_alike, "plain"),
    (check_a_row_that_fails_costs_no_other_row_its_evaluation, "plain"),
    (check_a_token_budget_is_for_each_process, "plain"),
]


@pytest.mark.parametrize(("check", "kind"), CHECKS)
def test_one_process(check, kind, tmp_path):
    check(kind, tmp_path)


def test_two_processes(tmp_path):
    assert [text.split()[-1] for text in run_ranks(__file__, tmp_path)] == ["done"] * 2


def test_a_trainer_warns_that_shuffled_pools_vary_in_their_steps(tmp_path):
    with pytest.warns(UserWarning, match="max_steps"):
        new_trainer(tmp_path, by_length(max_tokens=10)).get_train_dataloader()


def check_sharing_between_two_processes():
    accelerator = new_accelerator()
    rank = accelerator.process_index

    def steps_of(loader, accelerator=accelerator):
        return global_steps([batch.tolist() for batch in prepare(accelerator, loader)])

    assert steps_of(Batcher(range(8), 2, rank=rank, world_size=2)) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert steps_of(Dataset.range(4).shard(2, rank).batch(2)) == [[0, 2, 1, 3]]
    assert steps_of(Dataset.range(8).shard(2, 0).batch(2)) == [[0, 2, 4, 6]]
    splitting = new_accelerator(dataloader_config=DataLoaderConfiguration(split_batches=True))
    assert steps_of(Batcher(range(4), 2), splitting) == [[0, 1], [2, 3]]
    in_blocks = Batcher(range(16), 2, shuffle=True, seed=0, block_size=4, buffer_size=8)
    own_rows = [row for batch in prepare(accelerator, in_blocks) for row in batch.tolist()]
    assert len(own_rows) == 8
    assert len({row // 4 for row in own_rows}) == 2
    refused = {
        "same seed": Batcher(range(8), 2, shuffle=True),
        "same data and the same seed": Batcher(range(8), 2, shuffle=True, seed=rank),
        "same rank": Batcher(range(8), 2, world_size=2),
        "drop_last": Batcher(range(9), 2),
        "no filter": Batcher(range(8), 2).filter(len),
    }
    for remedy, loader in refused.items():
        with pytest.raises(ValueError, match=remedy):
            prepare(accelerator, loader)
    with pytest.warns(UserWarning, match="would hang"):
        prepare(accelerator, Dataset.range(3).shard(2, rank).batch(1))
    with pytest.warns(UserWarning, match="own shard or seed"):
        prepare(accelerator, Dataset.range(4).shard(2, rank).batch(1))
    for undivided in (Batcher(range(8), 2), Dataset.range(8).batch(2)):
        with pytest.warns(UserWarning, match=r"every row.*huggingface\.prepare"):
            list(accelerator.prepare(undivided))


@pytest.mark.parametrize("kind", ["plain", "endless"])
def test_a_trainer_resumes_a_drawn_seed(kind, tmp_path):
    check_trainer_resumes(kind, tmp_path, seed=None)


def test_a_second_train_carries_endless_data_on(tmp_path):
    trainer = new_trainer(tmp_path, token_loader("endless", tmp_path), max_steps=3)
    trainer.train()
    trainer.train()
    assert trainer.model.trained == expected_steps("endless", tmp_path, 1)[:6]


def test_a_generator_without_end_trains_and_resumes(tmp_path):
    def build():
        rows = Dataset.from_generator(lambda: (tokens_of(1 + n % 30) for n in itertools.count()))
        return rows.padded_batch(2)

    new_trainer(tmp_path, build(), max_steps=2, save_strategy="steps", save_steps=2).train()
    resumed = new_trainer(tmp_path, build(), max_steps=4)
    resumed.train(resume_from_checkpoint=True)
    assert resumed.model.trained == [[5, 6], [7, 8]]


def test_a_trainer_reports_what_it_cannot_do_right(tmp_path):
    tokens = np.ones((8, 3), int)
    data = {"input_ids": tokens, "labels": tokens}
    new_trainer(
        tmp_path, Batcher(data, 2), max_steps=1, save_strategy="steps", save_steps=1
    ).train()
    for error, remedy, loader, resume in [
        (ValueError, "same data, batch size", Batcher(data, 4), True),
        (ValueError, "max_steps", Batcher(data, 2, epochs=None), None),
        (ValueError, "drop_last", Batcher(data, 3, pad_last=True), None),
        (ValueError, "single rows", Dataset.from_tensor_slices(data), None),
        (TypeError, "as a dict", Batcher((tokens, tokens), 2), None),
    ]:
        with pytest.raises(error, match=remedy):
            new_trainer(tmp_path, loader).train(resume)
    with pytest.raises(TypeError, match=r"huggingface\.Trainer"):
        transformers.Trainer(
            new_model(), new_trainer(tmp_path).args, None, Batcher(data, 2)
        ).train()
    with pytest.warns(UserWarning, match="data_collator"):
        Trainer(new_model(), new_trainer(tmp_path).args, dict, Batcher(data, 2))


@pytest.mark.parametrize("seed", range(3))
def test_a_trainer_never_cuts_an_epoch_silently(seed, tmp_path):
    rows = Dataset.range(1, 20).sample(seed=seed).filter(lambda row: row > 9).map(tokens_of)
    trainer = new_trainer(tmp_path, rows.padded_batch(1), num_train_epochs=9)
    with pytest.warns(UserWarning, match="anew"), pytest.raises(ValueError, match="max_steps"):
        trainer.train()


def test_a_trainer_drops_other_columns_and_takes_other_datasets(tmp_path):
    tokens = Ragged.from_rows([[1, 2], [3, 4, 5]])
    rows = Dataset.from_tensor_slices({"input_ids": tokens, "label": tokens, "text": ["a", "b"]})
    listed = [{"input_ids": [7, 8], "labels": [7, 8]}]
    trainer = new_trainer(tmp_path, listed, {"ours": rows.padded_batch(2), "theirs": listed})
    trainer.train()
    assert trainer.model.trained == [[7]] * 3
    assert {"eval_ours_loss", "eval_theirs_loss"} <= set(trainer.evaluate())


def test_a_prepared_loader_shares_its_position_and_survives_a_look():
    original = Batcher(range(8), 2, shuffle=True, seed=0)
    loader, expected = prepare(new_accelerator(), original), plain_loops(original.take(9), 1)
    original.set_epoch(0)
    batches = iter(loader)
    next(batches), next(batches), next(iter(loader))
    again = Batcher(range(8), 2, shuffle=True, seed=0)
    again.load_state_dict(original.state_dict())
    assert len(loader) == 4
    assert plain_loops(prepare(new_accelerator(), again), 1) == expected[2:]
    with pytest.raises(TypeError, match=r"accelerator\.prepare"):
        prepare(new_accelerator(), [1])


def test_skipping_agrees_with_a_loaded_state():
    def resumed(steps):
        first, second = (prepare(new_accelerator(), Batcher(range(6), 2)) for _ in range(2))
        list(itertools.islice(first, steps))
        second.load_state_dict(first.state_dict())
        return second

    loader = resumed(3)
    assert [plain_loops(each, 1) for each in (skip_first_batches(loader, 3), loader)] == [
        [],
        [[0, 1], [2, 3], [4, 5]],
    ]
    with pytest.warns(UserWarning, match="goes on from the state"):
        assert plain_loops(skip_first_batches(resumed(2), 1), 1) == [[4, 5]]


def test_a_state_from_after_a_loop_goes_with_either_count_of_epochs():
    for skip, expected in [(3, []), (0, [[0, 1], [2, 3], [4, 5]])]:
        first, second = (prepare(new_accelerator(), Batcher(range(6), 2)) for _ in range(2))
        list(first)
        second.load_state_dict(first.state_dict())
        assert plain_loops(skip_first_batches(second, skip), 1) == expected
        assert len(list(second)) == 3


def test_gather_for_metrics_cuts_nothing_but_padding():
    accelerator = new_accelerator()
    loader = prepare(accelerator, Batcher(np.ones((5, 4)), 2))
    assert sum(len(accelerator.gather_for_metrics(batch.ravel())) for batch in loader) == 20


def test_a_trainer_goes_on_for_longer_and_may_evaluate_its_training_data(tmp_path):
    saving = {"save_strategy": "steps", "save_steps": 3}
    new_trainer(tmp_path, token_loader("filtered", tmp_path), max_steps=3, **saving).train()
    loader = token_loader("filtered", tmp_path)
    resumed = new_trainer(tmp_path, loader, loader, max_steps=13, eval_on_start=True)
    resumed.train(resume_from_checkpoint=True)
    assert resumed.model.trained == expected_steps("filtered", tmp_path, 2)[3:13]


def test_a_trainer_that_has_lost_count_of_its_epochs_is_reported(tmp_path):
    class EndingEarly(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_epoch_stop = state.global_step == 2

    options = {"num_train_epochs": 2, "save_strategy": "steps", "save_steps": 4}
    first = new_trainer(tmp_path, token_loader("plain", tmp_path), **options)
    first.add_callback(EndingEarly())
    first.train()
    with pytest.warns(UserWarning, match="end no epoch early"):
        second = new_trainer(tmp_path, token_loader("plain", tmp_path), **options)
        second.train(str(tmp_path / "checkpoint-4"))


def test_skipping_makes_no_skipped_batch():
    made = []
    noted = Batcher(range(10**12), 10).map(lambda batch: made.append(batch[0]) or batch)
    loader = prepare(new_accelerator(), noted)
    rest = skip_first_batches(loader, 10**5)
    assert (len(rest), next(iter(rest))[0]) == (10**11 - 10**5, 10**6)
    assert made == [10**6, 10**6 + 10]


def test_the_module_stays_out_of_a_star_import():
    assert batcher.huggingface.prepare is prepare
    assert "huggingface" not in batcher.__all__


def test_the_examples_learn():
    for name in ("accelerate_loop.py", "transformers_trainer.py"):
        printed = run_python(TESTS.parent / "examples" / name)
        assert float(re.search(r"accuracy: ([\d.]+)", printed)[1]) > 95


if __name__ == "__main__":
    shared = Path(sys.argv[1])
    join_ranks(shared)
    warnings.filterwarnings("error", ".*(world_size|dropped after|overlap|skipped|would hang)")
    for each, kind_of_loader in CHECKS:
        each(kind_of_loader, shared)
    check_sharing_between_two_processes()
    print("done")
