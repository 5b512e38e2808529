"""The classic TensorFlow 1 input programs run, and print what they set out to show."""

import json
import re

import numpy as np
import pytest
from helpers import TESTS, run_python


def sections(program):
    """What a program prints, as the indented text under each title."""
    report = run_python(TESTS.parent / "examples" / f"tf1_{program}.py")
    return dict(re.findall(r"^(\S.*)\n((?:  .*\n)+)", report, re.MULTILINE))


def lists(label, text):
    """Each list in `text` that follows `label`."""
    return [json.loads(found) for found in re.findall(rf"{label} (\[[][\d, ]*\])", text)]


def percentages(label, text):
    return [float(found) for found in re.findall(rf"{label} ([\d.]+)%", text)]


def test_the_order_of_stages_matters():
    report = sections("stage_order")
    assert all(text.endswith("end\n") for text in report.values())

    apart = lists("rows", report["shuffle(3).batch(4).repeat(2)"])
    assert list(map(len, apart)) == [4, 2, 4, 2]
    assert sorted(apart[0] + apart[1]) == sorted(apart[2] + apart[3]) == list(range(6))

    together = lists("rows", report["repeat(2).shuffle(3).batch(4)"])
    assert list(map(len, together)) == [4, 4, 4]
    assert np.bincount(np.ravel(together)).tolist() == [2] * 6


def test_the_perceptron_learns_however_it_is_fed():
    report = sections("perceptron")
    assert list(report) == ["tf1.batch", "tf1.shuffle_batch", "draws with replacement"]
    for text in report.values():
        assert len(percentages("batch", text)) == 4
        assert percentages("test accuracy:", text)[0] > 90
    assert len(percentages("validation", report["draws with replacement"])) == 4


def test_the_smaller_final_batch_comes_only_if_allowed():
    report = sections("final_batch")
    full = (np.arange(35).reshape(7, 5) % 18).tolist()
    assert lists(" ", report["allow_smaller_final_batch=False"]) == full
    assert lists(" ", report["allow_smaller_final_batch=True"]) == [*full, [17]]
    assert all(text.endswith("end\n") for text in report.values())


def test_only_epochs_show_each_row_equally_often():
    epochs, endless, draws = sections("csv_epochs").values()
    for text in (epochs, endless):
        features, labels = np.array(lists("features", text)), np.array(lists("labels", text))
        assert labels.shape == (10, 2)
        np.testing.assert_array_equal(features, 10 * labels[..., None] + [1, 2, 3, 4])
        assert lists("seen:", text) == [np.bincount(labels.ravel(), minlength=5)[1:].tolist()]
    assert lists("seen:", epochs) == [[5] * 4]
    assert lists("seen:", endless) != [[5] * 4]
    assert percentages("never seen:", draws) == [pytest.approx(100 / np.e, abs=0.5)]


def test_shards_of_every_format_give_the_same_shuffled_rows():
    report = sections("sharded_files")
    assert list(report) == ["CSV", "TFRecord", "Fixed-length records"]
    labels = lists("labels", report["CSV"])
    assert np.bincount(np.ravel(labels)).tolist() == [2] * 24
    assert labels[0] != sorted(labels[0])
    for text, shape in zip(report.values(), [(8, 48), (8, 4, 4, 3), (8, 4, 4, 3)], strict=True):
        assert text.count(str(shape)) == 6
        assert lists("labels", text) == lists("brightest", text) == labels
