"""The PyTorch, Keras and JAX examples run, and learn."""

import re

from helpers import TESTS, run_python


def run_example(name):
    return run_python(TESTS.parent / "examples" / name, KERAS_BACKEND="jax", JAX_PLATFORMS="cpu")


def number_after(label, printed):
    return float(re.search(rf"{label}: ([\d.]+)", printed)[1])


def test_torch_learns_from_padded_text():
    assert number_after("accuracy", run_example("torch_text.py")) > 95


def test_keras_fits_evaluates_and_predicts_in_input_order():
    printed = run_example("keras_fit.py")
    assert number_after("Held-out loss", printed) < 0.001
    assert number_after("1000 predictions", printed) < 0.01


def test_the_jax_step_compiles_once():
    printed = run_example("jax_step.py")
    assert printed.count("Compiling") == 1
    assert number_after("weights", printed) < 0.01
