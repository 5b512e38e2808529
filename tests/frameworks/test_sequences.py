"""Packed rows and batches by length, in the models and the programs that they are for."""

import importlib
import re

import numpy as np
import pytest
import torch
import transformers
from helpers import TESTS, run_example_on_ranks, run_python
from sequence_models import random_texts, stored

EXAMPLES = TESTS.parent / "examples"
TEXTS = [text % 32 for text in random_texts(30, 12)]


def llama(tokens, segment_ids, positions):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(vocab_size=32, num_attention_heads=2, **sizes)
    attends = (segment_ids[:, None, :, None] == segment_ids[:, None, None, :]).tril()
    model = transformers.LlamaForCausalLM(config).eval()
    return model(tokens, attention_mask=attends, position_ids=positions).logits


def tiny(*batch):
    torch.manual_seed(0)
    return importlib.import_module("tiny_transformer").TinyTransformer(32, 16)(*batch)


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("model", [tiny, llama])
def test_a_packed_batch_gives_the_logits_of_its_pieces_fed_alone(model, split, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    tokens, segment_ids, positions = stored(TEXTS).pack(16, split=split).batch(99).as_torch().peek()
    together, seen = model(tokens, segment_ids, positions), []
    for row, ids in enumerate(segment_ids):
        for segment in range(1, int(ids.max()) + 1):
            piece = tokens[row, ids == segment][None]
            alone = model(piece, torch.ones_like(piece), torch.arange(piece.shape[1])[None])
            torch.testing.assert_close(together[row, ids == segment], alone[0])
            seen.append(piece[0].tolist())
    if split:
        assert np.concatenate(seen).tolist() == np.concatenate(TEXTS).tolist()
    else:
        assert sorted(seen) == sorted(text.tolist() for text in TEXTS if len(text))
    unmasked = model(tokens, torch.ones_like(segment_ids), positions)
    assert not torch.allclose(unmasked, together, atol=1e-3)


def pretrain(folder, ranks, *arguments):
    store = f"{folder}-{ranks}.store"
    return run_example_on_ranks("pretrain_packed.py", ranks, store, folder, *arguments)


def test_pretraining_that_is_killed_ends_the_same_on_fewer_ranks(tmp_path):
    losses = re.findall(r"loss: ([\d.]+)", pretrain(tmp_path / "unbroken", 1))
    assert float(losses[-1]) < 0.8 < float(losses[0])
    with pytest.raises(AssertionError, match="SIGKILL"):
        pretrain(tmp_path / "killed", 2, "--kill-at-step=25")
    assert "rank 0 of 1 starts after step 20" in pretrain(tmp_path / "killed", 1)
    unbroken, resumed = (torch.load(tmp_path / n / "checkpoint.pt") for n in ("unbroken", "killed"))
    assert resumed["loader"] == unbroken["loader"]
    torch.testing.assert_close(resumed["model"], unbroken["model"], rtol=0, atol=1e-3)


def test_fine_tuning_learns_from_batches_that_are_nearly_all_tokens():
    printed = run_python(EXAMPLES / "finetune_token_budget.py")
    assert all(float(share) > 95 for share in re.findall(r"([\d.]+)% real", printed) or [0])
    assert float(re.search(r"loss: ([\d.]+)", printed)[1]) < 0.1
