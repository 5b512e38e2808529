"""Keras picks its backend at import, so `keras_checks.py` runs in a process for each."""

from pathlib import Path

import pytest
from helpers import run_python


@pytest.mark.parametrize("backend", ["jax", "torch", "tensorflow"])
def test_keras_checks_pass(backend):
    checks = Path(__file__).with_name("keras_checks.py")
    run_python("-m", "pytest", "--tb=short", checks, KERAS_BACKEND=backend, JAX_PLATFORMS="cpu")
