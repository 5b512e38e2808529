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
from helpers import run_python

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
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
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
        import functools
        from random import random
        @functools.lru_cache(9)
        def scaled(row): return row and scaled(row - 1) + scale
        class Rows:
            @functools.cached_property
            def width(self): return 3
            def __len__(self): return 50
            def __getitem__(self, row): return np.full(self.width, scaled(row)), random()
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
        large = lambda n: time.sleep(0.001) or (n, os.getpid(), np.ones(40_000))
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
    assert "-9" in printed


STUCK = """
    def stuck(row):
        if row:
            os.write(1, b"stuck ")
            re.match("(a*)*b", "a" * 100)  # This never releases the GIL.
    for _ in Dataset.range(9).map(stuck, 2, processes=True){stage}:
        {step}
"""


@pytest.mark.parametrize("method", START_METHODS)
def test_workers_end_with_a_killed_parent(method, tmp_path):
    with job(tmp_path, method, STUCK.format(stage="", step="pass")) as process:
        assert process.stdout.read(12) == "stuck stuck "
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
        assert process.stdout.read(12) == "stuck stuck "
        os.killpg(process.pid, signal.SIGINT)
        _, complaints = process.communicate(timeout=20)
    assert complaints.endswith("KeyboardInterrupt\n")
    assert complaints.count("Traceback") == 1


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


@pytest.mark.thorough
def test_workers_end_with_their_dataset_and_what_they_print_is_not_lost(tmp_path):
    body = """
        def use():
            def report(n):
                print("row", n)
                return os.getpid() // int(n)
            rows = Dataset.range(2).map(report, 1, processes=True, on_error="skip")
            worker = psutil.Process(rows.to_arrays().tolist()[0])
            del rows
            for _ in range(1000):
                time.sleep(0.01 * (worker.is_running() or me.num_threads() > threads))
            assert not worker.is_running()
            return me.num_fds(), me.num_threads()
        import gc
        gc.disable()
        warnings.filterwarnings("ignore", ".*skipped")
        me = psutil.Process()
        threads = me.num_threads()
        assert use() == use()
    """
    assert output_of(tmp_path, "loky", body) == "row 0\nrow 1\n" * 2


@pytest.mark.thorough
def test_the_calls_of_a_loop_that_is_left_early_are_not_made(tmp_path):
    body = """
        late = []
        def count_late_calls(row):
            while row >= 700 and not os.path.exists(__file__ + ".left"):
                time.sleep(0.01)
            late.extend([row] if 700 <= row < 5000 else [])
            return len(late)
        rows = Dataset.range(5001).map(count_late_calls, 1, processes=True)
        rows.batch(500).peek()
        open(__file__ + ".left", "w").close()
        print(rows.skip(5000).peek())
    """
    assert output_of(tmp_path, "loky", body) in ("0\n", "1\n")  # One call may have been under way.


@pytest.mark.thorough
def test_a_death_is_seen_while_a_child_of_the_worker_lives(tmp_path):
    body = """
        def leave_a_child_and_die(row):
            if not os.fork():
                while not os.path.exists(__file__ + ".seen"):
                    time.sleep(0.01)
            os._exit(3)
        try:
            Dataset.range(1).map(leave_a_child_and_die, 1, processes=True).peek()
        except RuntimeError as error:
            print(error.__cause__)
        open(__file__ + ".seen", "w").close()
    """
    assert output_of(tmp_path, "loky", body).endswith("has exit code 3\n")


@pytest.mark.thorough
def test_a_signal_that_the_script_handles_does_not_end_its_workers(tmp_path):
    body = """
        signal.signal(signal.SIGTERM, lambda *_: print("saving"))
        rows = Dataset.range(1).map(lambda n: os.getpid(), 1, processes=True)
        worker = rows.peek()
        os.killpg(os.getpgid(0), signal.SIGTERM)
        print(rows.peek() == worker)
    """
    assert output_of(tmp_path, "loky", body) == "saving\nTrue\n"


@pytest.mark.thorough
def test_a_spawned_rank_uses_the_classes_of_its_script_and_exits(tmp_path):
    body = """
        import multiprocessing
        class Rows(list):
            def __getitem__(self, row): return -row
        def rank():
            global rows
            rows = Dataset.from_sequence(Rows([0, 0]), num_parallel_calls=1, processes=True)
            print(list(rows))
        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=rank)
            child.start()
            child.join()
    """
    assert output_of(tmp_path, "loky", body) == "[0, -1]\n"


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


def test_without_loky_the_error_gives_the_install_command():
    script = """
import sys, batcher
sys.modules["loky"] = None
try:
    batcher.Dataset.range(1).map(abs, processes=True)
except ImportError as error:
    print(error)
"""
    assert "pip install 'numpy-batcher[processes]'" in run_python("-c", script)
