"""Settings for the whole test run."""

import pytest
from helpers import IS_FREE_THREADED
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# These have no wheels for free-threaded Python, so there the tests that need them are skipped.
WITHOUT_WHEELS = ("polars", "simplejpeg") if IS_FREE_THREADED else ()


def pytest_runtest_setup(item):
    if IS_FREE_THREADED and item.get_closest_marker("memory"):
        pytest.skip("each thread of this Python takes memory in proportion to the imported code")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return skipped_if_it_lacks_a_wheel((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return skipped_if_it_lacks_a_wheel((yield), collector)


def skipped_if_it_lacks_a_wheel(report, node):
    for name in WITHOUT_WHEELS:
        if report.failed and f"No module named '{name}'" in report.longreprtext:
            report.outcome, report.longrepr = "skipped", (str(node.path), 0, f"needs {name}")
    return report
