"""A `transformers.Trainer` that takes batcher's loaders as its datasets.

What a `Trainer` does with its training loader:

- It fixes the steps of an epoch from `len`, and takes exactly that many. With no length, it takes
  the whole run for one epoch.
- It calls `set_epoch` before each epoch, and saves only after whole groups of accumulated batches.
- On resuming, it works the epoch and the batches to skip out from the number of steps. That does
  not find a drawn seed, or where endless data stood, so each checkpoint holds a state as well.
"""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import transformers
from transformers.trainer_utils import get_last_checkpoint

from batcher._frameworks.huggingface.evaluation import EvaluationLoader, check_named
from batcher._frameworks.huggingface.loader import PreparedLoader
from batcher._frameworks.huggingface.sharing import batch_size_of, share_of
from batcher._frameworks.huggingface.skipping import SkippableLoader
from batcher._loops.base_dataset import BaseDataset, stage_of, tracker_of
from batcher._loops.counting import count_elements
from batcher._stages.sequences.pools import Pooling
from batcher._stages.sequences.regrouping import Regrouping
from batcher._stages.stage import Stage, UnknownLength

STATE_FILE = "batcher_state_{rank}.json"
SAME_LENGTH = "call cache() before shuffling, or repeat() and set max_steps"


class TrainingLoader(SkippableLoader):
    """The training batches of this process, as many in each epoch as the `Trainer` is told."""

    def __init__(self, dataset: BaseDataset, trainer: Any, for_model: Callable[[Any], Any]) -> None:
        stage = self.stage = share_of(stage_of(dataset), trainer.accelerator, equal_steps=True)
        if stage.facts.masks:
            raise ValueError(
                "a Trainer would train on the rows that pad the last batch; pass drop_last=True, "
                "or neither that nor pad_last"
            )
        self.prepared = PreparedLoader(stage, tracker_of(dataset), trainer.accelerator.device)
        self.tracker, self.for_model = tracker_of(dataset), for_model
        # A stream that outlasts the run needs no length, and may have no end.
        needed = trainer.args.max_steps * trainer.args.gradient_accumulation_steps
        at_most = needed + 1 if needed > 0 else None
        self.length = (
            None if stage.facts.endless else count_elements(stage, tracker_of(dataset), at_most)
        )
        if stage.facts.length is None and self.length == at_most:
            self.length = None
        if self.length is None and needed <= 0:
            raise ValueError("this dataset is endless, so the Trainer needs max_steps")
        if self.length is not None and stage.facts.length is None and _length_may_vary(stage):
            warnings.warn(
                "a Trainer gives every epoch the steps of the first, but this dataset draws its "
                f"rows anew before it counts them, so a later epoch may fail; {SAME_LENGTH}",
                stacklevel=2,
            )

    def __len__(self) -> int:
        if self.length is None:
            raise TypeError("this dataset has no length")
        return self.length

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch, and warn if that drops a loaded state whose epoch had steps left."""
        loaded = self.tracker.save_point() if self.tracker.loaded else None
        self.prepared.set_epoch(epoch * self.stage.facts.epochs)
        is_dropped = loaded is not None and self.tracker.loaded is None
        if loaded and is_dropped and loaded.counts.get("steps") != self.length:
            warnings.warn(
                f"from its steps, the Trainer takes this for epoch {epoch}, which is not that of "
                "the loaded state, so rows may be doubled or lost; end no epoch early, or call "
                "repeat() and set max_steps",
                stacklevel=2,
            )

    def batches(self, skip: int | None = None) -> Iterator[Any]:
        feed = self.prepared.open(skip)
        for batch in self.prepared.batches_of(feed):
            if feed.loop.counts["steps"] == self.length and not feed.is_at_end:
                raise self._other_length("more")
            check_named(batch)
            yield self.for_model(batch)
        if self.length is not None and feed.loop.counts["steps"] < self.length:
            raise self._other_length(f"only {feed.loop.counts['steps']}")

    def _other_length(self, found: str) -> ValueError:
        return ValueError(
            f"the Trainer takes {self.length} batches an epoch, but this one has {found}; "
            f"{SAME_LENGTH}"
        )


def _length_may_vary(stage: Stage) -> bool:
    """Whether the number of elements may differ between epochs.

    It may if a stage such as `filter` sees other rows in each epoch, and not only another order.
    """
    with_other_rows: set[Stage] = set()
    for each in stage.upstream():
        inherits = not with_other_rows.isdisjoint(each.parents)
        # How many batches or packed rows a pool makes depends on which rows meet in it.
        is_regrouped = isinstance(each, Regrouping) and each.facts.reorders
        if is_regrouped or (inherits and isinstance(each, UnknownLength | Pooling)):
            return True
        keeps_some = each.name in ("take", "skip", "shard", "mix", "zip") and each.facts.reorders
        if inherits or keeps_some or each.name in ("sample", "random_map"):
            with_other_rows.add(each)
        elif each.facts.varies and not each.parents:
            return True  # A generator that is told its epoch may give any number of rows.
    return False


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer`, whose datasets may also be a `Batcher` or a `Dataset` of batches.

    Such a loader gives dicts of the model's arguments, and checkpoints hold its position. It sets
    the batch size for each process, the order and the padding, so the sampler and the batch sizes
    and ``dataloader_`` options of `args` do not apply to it. Other datasets, and the methods, work
    as they do in the base class.

    Parameters
    ----------
    model, args
        As in `transformers.Trainer`.
    data_collator
        As in `transformers.Trainer`. It is not called on the batches of a loader.
    train_dataset
        A loader, or anything that `transformers.Trainer` takes. An endless loader needs `max_steps`
        in `args`.
    *others, **options
        The other arguments of `transformers.Trainer`. `eval_dataset` may be a loader too.

    Examples
    --------
    >>> from transformers import GPT2Config, GPT2LMHeadModel, TrainingArguments
    >>> from batcher import Batcher
    >>> from batcher.huggingface import Trainer
    >>> model = GPT2LMHeadModel(GPT2Config(vocab_size=10, n_embd=8, n_layer=1, n_head=1))
    >>> tokens = [[1, 2, 3]] * 8
    >>> loader = Batcher({"input_ids": tokens, "labels": tokens}, 4, shuffle=True, seed=0)
    >>> args = TrainingArguments("trained", num_train_epochs=1, report_to=[])
    >>> Trainer(model, args, train_dataset=loader).train().global_step  # doctest: +ELLIPSIS
    {'train_runtime': ...}
    2
    """

    args: Any
    gather_function: Callable[..., Any]
    _training_loader: TrainingLoader | None = None
    _evaluation_loader: EvaluationLoader | None = None
    _checkpoint: str | None = None

    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        *others: Any,
        **options: Any,
    ) -> None:
        is_ours = isinstance(train_dataset, BaseDataset)
        if is_ours and data_collator is not None:
            warnings.warn(
                "data_collator is not called on a batcher loader, which makes its own batches; "
                "pad with padded_batch, and do the rest in map",
                stacklevel=2,
            )
        # The base class refuses a dataset without a length, which is counted here later.
        checked = None if is_ours else train_dataset
        super().__init__(model, args, data_collator, checked, *others, **options)
        self.train_dataset = train_dataset

    # Training

    def train(self, resume_from_checkpoint: Any = None, *others: Any, **options: Any) -> Any:
        checkpoint = resume_from_checkpoint
        self._checkpoint = (
            get_last_checkpoint(self.args.output_dir) if checkpoint is True else checkpoint
        )
        try:
            return super().train(resume_from_checkpoint, *others, **options)
        finally:
            self._checkpoint = None

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, BaseDataset):
            self._training_loader = None
            return super().get_train_dataloader()
        loader = TrainingLoader(self.train_dataset, self, self._for_model("training"))
        if self._checkpoint and not self.args.ignore_data_skip:
            self._load_position(loader, Path(self._checkpoint))
        self._training_loader, self._checkpoint = loader, None
        return loader

    def _save_rng_state(self, output_dir: str) -> None:
        """Save the loader's state too. Every process calls this for a resumable checkpoint."""
        super()._save_rng_state(output_dir)
        if (loader := self._training_loader) is not None:
            saved = {"state": loader.prepared.state_dict(), "epoch_size": self._epoch_size(loader)}
            path = Path(output_dir, STATE_FILE.format(rank=self.args.process_index))
            path.write_text(json.dumps(saved), "utf-8")

    def _load_position(self, loader: TrainingLoader, checkpoint: Path) -> None:
        """Load this process's state, or the first one's if it was not in the saved run."""
        paths = (checkpoint / STATE_FILE.format(rank=rank) for rank in (self.args.process_index, 0))
        path = next(filter(Path.exists, paths), None)
        if path is None:
            warnings.warn(
                f"{checkpoint.name} holds no state of a batcher loader, so rows are skipped by "
                "their number alone, and may not be those that were trained on",
                stacklevel=2,
            )
            return
        saved = json.loads(path.read_text("utf-8"))
        # With no length, a run is one epoch, and the state alone says where it stands.
        is_one_epoch = None in (loader.length, saved["epoch_size"]["batches"])
        if is_one_epoch or saved["epoch_size"] == self._epoch_size(loader):
            loader.prepared.load_state_dict(saved["state"])
            return
        raise ValueError(
            f"{checkpoint.name} was saved with {saved['epoch_size']}, but this run has "
            f"{self._epoch_size(loader)}, and a Trainer finds its place from its steps; resume "
            "with the same data, batch size and processes, or set ignore_data_skip=True"
        )

    def _epoch_size(self, loader: TrainingLoader) -> dict[str, Any]:
        return {"batches": loader.length, "accumulated": self.args.gradient_accumulation_steps}

    def get_total_train_batch_size(self, args: Any) -> int:
        loader = self._training_loader
        size = None if loader is None else batch_size_of(loader.stage)
        if not size:
            return int(super().get_total_train_batch_size(args))
        return int(size * args.gradient_accumulation_steps)

    def num_examples(self, dataloader: Any) -> int:
        """The number of rows for the logs, in which the last batch counts as full."""
        if not isinstance(dataloader, TrainingLoader | EvaluationLoader):
            return int(super().num_examples(dataloader))
        return len(dataloader) * (batch_size_of(dataloader.stage) or 1)

    # Evaluation

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        dataset = self.eval_dataset[dataset] if isinstance(dataset, str) else dataset
        if not isinstance(dataset, BaseDataset):
            return super().get_eval_dataloader(eval_dataset)
        return EvaluationLoader(dataset, self.accelerator, self._for_model("evaluation"))

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, BaseDataset):
            return super().get_test_dataloader(test_dataset)
        return EvaluationLoader(test_dataset, self.accelerator, self._for_model("test"))

    def evaluation_loop(self, dataloader: Any, *others: Any, **options: Any) -> Any:
        if not isinstance(dataloader, EvaluationLoader):
            return super().evaluation_loop(dataloader, *others, **options)
        args, gather = self.args, self.gather_function
        self.args, self._evaluation_loader = copy(args), dataloader
        # The base class weights a loss by this batch size, which `prediction_step` does instead.
        self.args.per_device_eval_batch_size = 1
        # Averaging over devices would count the tokens of a spare step.
        self.args.average_tokens_across_devices = False
        self.gather_function = partial(
            dataloader.gather, use_gather_object=args.eval_use_gather_object
        )
        try:
            output = super().evaluation_loop(dataloader, *others, **options)
        finally:
            self.args, self.gather_function, self._evaluation_loader = args, gather, None
        return output._replace(num_samples=dataloader.all_rows)

    def prediction_step(self, *arguments: Any, **options: Any) -> Any:
        loss, *outputs = super().prediction_step(*arguments, **options)
        if self._evaluation_loader is not None and loss is not None:
            loss = loss.repeat(self._evaluation_loader.own_rows)
        return loss, *outputs

    def _for_model(self, description: str) -> Callable[[Any], Any]:
        """A function that drops the columns that the model does not take, and renames labels.

        It renames `label` and `label_ids` to `labels`, as a data collator does.
        """

        def renamed(batches: list[Any]) -> dict[str, Any]:
            labels = () if "labels" in batches[0] else ("label", "label_ids")
            return {"labels" if key in labels else key: value for key, value in batches[0].items()}

        collate = self._get_collator_with_removed_columns(renamed, description=description)
        return lambda batch: collate([dict(batch)])
