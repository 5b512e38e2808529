"""However a job with workers ends, it ends within seconds and leaves nothing behind.

Each job is a script in a process group of its own, with no `__main__` guard unless it needs one.
"""

import os
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from faults.process import eventually, on_linux
from helpers import naming

from batcher import Dataset

pytestmark = on_linux

METHODS_WITHOUT_GUARD = "loky", "fork"
# The default comes first. Neither sanitizer can fork, and each leaves out ids with that word.
START_METHODS = [
    "loky",
    *(
        pytest.param(method, marks=pytest.mark.thorough)
        for method in ("loky_init_main", "spawn", "fork", "forkserver")
    ),
]
PREAMBLE = """
import os, re, signal, sys, time, warnings
import loky.backend.context, numpy as np, psutil
from batcher import Batcher, Dataset
warnings.filterwarnings("ignore", ".*fork")
loky.backend.context.set_start_method({method!r}, force=True)
"""


@contextmanager
def job(folder, method, body):
    """The running script. At the end, none of its processes or shared memory may be left."""
    body = textwrap.dedent(body)
    if method not in METHODS_WITHOUT_GUARD:
        body = 'if __name__ == "__main__":\n' + textwrap.indent(body, "    ")
    (script := folder / "job.py").write_text(PREAMBLE.format(method=method) + body)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script], start_new_session=True, **pipes) as process:
        try:
            yield process
            assert eventually(lambda: not members_of(process.pid))
            assert not list(Path("/dev/shm").glob(f"*loky-{process.pid}-*"))
        finally:
            for member in members_of(process.pid):
                member.kill()


def members_of(group):
    members = []
    for process in psutil.process_iter():
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
    return members


def output_of(folder, method, body):
    with job(folder, method, body) as process:
        printed, complaints = process.communicate(timeout=120)
        assert (process.returncode, complaints) == (0, "")
    return printed


@pytest.mark.parametrize("method", START_METHODS)
def test_a_script_gets_the_rows_of_threads_with_ranks_and_resuming(method, tmp_path):
    body = """
        from random import random
        class Rows:
            def __len__(self): return 50
            def __getitem__(self, row): return np.full(3, row * scale), random()
        def loader(rows, rank):
            return Batcher(rows, 4, shuffle=True, seed=0, epochs=2, rank=rank, world_size=2)
        scale = 2
        threads = Dataset.from_sequence(Rows(), num_parallel_calls=2)
        workers = Dataset.from_sequence(Rows(), num_parallel_calls=2, processes=True)
        draws = []
        for rank in range(2):
            expected = [x.tolist() for x, _ in loader(threads, rank)]
            first, second = loader(workers, rank), loader(workers, rank)
            batches = [batch for _, batch in zip(range(9), first)]
            second.load_state_dict(first.state_dict())
            batches += second
            assert [x.tolist() for x, _ in batches] == expected
            draws += [each for _, drawn in batches for each in drawn]
        print(len(set(draws)))
    """
    assert output_of(tmp_path, method, body) == "100\n"


@pytest.mark.parametrize("method", START_METHODS)
def test_a_killed_worker_is_an_error_and_the_next_loop_resumes_on_new_ones(method, tmp_path):
    body = """
        large = lambda n: (n, os.getpid(), np.ones(40_000))
        rows = Dataset.range(600).map(large, 2, processes=True)
        loader, seen, errors = Batcher(rows, 5, shuffle=True, seed=0), [], []
        while len(seen) < 600:
            try:
                for numbers, workers, _ in loader:
                    seen += numbers.tolist()
                    if len(seen) == 50:
                        os.kill(workers[0], signal.SIGKILL)
            except RuntimeError as error:
                errors.append(error)
                loader.load_state_dict(loader.state_dict())
        assert sorted(seen) == [*range(600)]
        print(len(errors), errors[0], errors[0].__cause__)
    """
    printed = output_of(tmp_path, method, body)
    assert printed.startswith("1 a worker process has died")
    assert "SIGKILL" in printed


STUCK = """
    def stuck(row):
        if row:
            print("stuck", flush=True)
            re.match("(a*)*b", "a" * 100)  # This never releases the GIL.
    for _ in Dataset.range(9).map(stuck, 2, processes=True){stage}:
        {step}
"""


@pytest.mark.parametrize("method", START_METHODS)
def test_workers_end_with_a_killed_parent(method, tmp_path):
    with job(tmp_path, method, STUCK.format(stage="", step="pass")) as process:
        assert "stuck" in process.stdout.readline()
        process.kill()


@pytest.mark.parametrize(
    ("method", "stage", "step"),
    [
        ("loky", "", "pass"),
        pytest.param("loky", ".prefetch(2)", "pass", marks=pytest.mark.thorough),
        pytest.param("loky", "", "time.sleep(100)", marks=pytest.mark.thorough),
        pytest.param("fork", "", "pass", marks=pytest.mark.thorough),
        pytest.param("spawn", "", "pass", marks=pytest.mark.thorough),
    ],
)
def test_ctrl_c_ends_a_job_whose_workers_are_stuck(method, stage, step, tmp_path):
    with job(tmp_path, method, STUCK.format(stage=stage, step=step)) as process:
        assert "stuck" in process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        _, complaints = process.communicate(timeout=20)
    assert complaints.endswith("KeyboardInterrupt\n")


@pytest.mark.thorough
def test_a_loop_after_ctrl_c_has_new_workers(tmp_path):
    body = """
        def interrupt(row):
            if row == 5:
                os.kill(os.getppid(), signal.SIGINT)
                time.sleep(100)
            return row
        rows = Dataset.range(9).map(interrupt, 1, processes=True)
        try:
            list(rows)
        except KeyboardInterrupt:
            print(rows.skip(6).to_arrays())
    """
    assert output_of(tmp_path, "loky", body) == "[6 7 8]\n"


def test_workers_end_with_their_dataset_and_what_they_print_is_not_lost(tmp_path):
    body = """
        def use():
            rows = Dataset.range(2).map(lambda n: print("row", n) or os.getpid(), 1, processes=True)
            worker = psutil.Process(rows.to_arrays().tolist()[0])
            del rows
            for _ in range(1000):
                time.sleep(0.01 * (worker.is_running() or me.num_threads() > threads))
            assert not worker.is_running()
            return me.num_fds(), me.num_threads()
        me = psutil.Process()
        threads = me.num_threads()
        assert use() == use()
    """
    assert output_of(tmp_path, "loky", body) == "row 0\nrow 1\n" * 2


@pytest.mark.thorough
def test_a_loop_that_is_left_early_does_not_hold_up_the_next(tmp_path):
    body = """
        def slow_from_the_second_batch(row):
            time.sleep(0.5 * (700 <= row < 5000))
            return row
        rows = Dataset.range(5001).map(slow_from_the_second_batch, 1, processes=True)
        rows.batch(500).peek()
        print(rows.skip(5000).peek())
    """
    assert output_of(tmp_path, "loky", body) == "5000\n"


@pytest.mark.thorough
def test_a_fork_starts_its_own_workers_and_leaves_its_parents_alone(tmp_path):
    body = """
        import multiprocessing
        rows = Dataset.range(1).map(lambda n: os.getppid(), 1, processes=True)
        def show():
            try:
                print(rows.peek() == os.getpid(), flush=True)
            except RuntimeError as error:
                print(error, flush=True)
        show()
        for daemon in (False, True):
            child = multiprocessing.get_context("fork").Process(target=show, daemon=daemon)
            child.start()
            child.join()
        show()
    """
    first, forked, daemonic, last = output_of(tmp_path, "loky", body).splitlines()
    assert first == forked == last == "True"
    assert daemonic.startswith("a daemonic process")


def test_without_loky_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "loky", None)
    monkeypatch.delitem(sys.modules, "batcher._processes", raising=False)
    with pytest.raises(ImportError, match=naming("pip install", "processes")):
        Dataset.range(1).map(abs, processes=True)
