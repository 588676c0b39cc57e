import os
import signal
import subprocess
import sys
from itertools import count, islice

import psutil
import pytest

from evalkit.replies import workers
from tests.conftest import ROOT, cli, write
from tests.detectors.texts import ENGLISH, WELSH
from tests.replies.working import with_process

pytestmark = pytest.mark.slow
PRELUDE = """
from evalkit.replies import workers
from tests.replies.working import with_process
workers.BATCH, workers.usable_cores = 1, lambda: 2
"""


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(workers, "BATCH", 1)
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)


def results(cases):
    return workers.in_parallel(with_process, cases, lambda case: 1)


def script(text, **options):
    command = [sys.executable, write("script.py", PRELUDE + text)]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def test_other_processes_work_and_the_order_is_kept():
    cases, processes = zip(*results(range(200)), strict=True)
    assert cases == tuple(range(200))
    assert len(set(processes) - {os.getpid()}) == 2
    assert not any(map(psutil.pid_exists, processes))


def test_a_small_input_starts_nothing():
    assert list(results(range(5))) == [(n, os.getpid()) for n in range(5)]


def test_little_is_read_ahead_and_stopping_early_ends_the_workers():
    endless = count()
    found = results(endless)
    processes = {process for _, process in islice(found, 100)}
    found.close()
    assert next(endless) < 120
    assert not any(map(psutil.pid_exists, processes))


def test_a_killed_workers_share_is_still_done():
    found = results(range(200))
    os.kill(next(found)[1], signal.SIGTERM)
    assert [case for case, _ in found] == list(range(1, 200))


@pytest.mark.parametrize(("module", "name"), [(sys, "executable"), (workers, "SOURCE")])
def test_without_workers_of_the_same_code_the_work_is_done_here(monkeypatch, module, name):
    monkeypatch.setattr(module, name, "./another")
    assert list(results(range(50))) == [(n, os.getpid()) for n in range(50)]


def test_a_script_needs_no_main_guard():
    running = script("print(len({process for _, process in workers.in_parallel(with_process, range(99), int)}))")
    assert running.communicate(timeout=60) == ("2\n", "")


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_ctrl_c_ends_everything_quietly():
    text = """
import itertools, signal
# A job that a shell starts in the background ignores Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    for case, _ in workers.in_parallel(with_process, itertools.count(), int):
        if case == 50:
            print("busy", flush=True)
except KeyboardInterrupt:
    print("interrupted")
"""
    running = script(text, start_new_session=True)
    assert running.stdout.readline() == "busy\n"
    children = psutil.Process(running.pid).children()
    os.killpg(running.pid, signal.SIGINT)
    assert running.communicate(timeout=60) == ("interrupted\n", "")
    assert len(children) == 2
    assert not psutil.wait_procs(children, timeout=10)[1]


def test_check_prints_the_same_with_workers_and_all_that_stands_before_a_bad_row(monkeypatch):
    texts = [WELSH, WELSH, ENGLISH, "na " * 60, "Բարև\ufffd", ""] * 8
    path = write(
        "r.jsonl",
        [*({"id": n // 3, "turn": n % 3 + 1, "text": t} for n, t in enumerate(texts)), {"text": "a", "lang": "?"}],
    )
    shared = cli("check", path, "--lang", "cy", "--json", status=2)
    monkeypatch.setattr(workers, "usable_cores", lambda: 1)
    assert shared.stdout == cli("check", path, "--lang", "cy", "--json", status=2).stdout
    assert len(shared.stdout.splitlines()) == len(texts)
    assert "line 49" in shared.stderr
