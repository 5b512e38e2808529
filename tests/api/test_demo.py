"""The demo runs, and its classifier learns."""

import re

from helpers import TESTS, run_python


def test_the_demo_learns_the_digits_and_reports_its_speed():
    report = run_python(TESTS.parent / "examples" / "demo.py")
    assert float(re.search(r"accuracy: ([\d.]+)%", report)[1]) > 90
    assert re.search(r"Batcher +[\d.]+ million rows a second", report)
    assert re.search(r"np.take loop +[\d.]+ million rows a second", report)
