import os
import sys
from itertools import count, islice

import psutil
import pytest

from evalkit.replies import parallel
from tests.conftest import cli, write
from tests.detectors.texts import ENGLISH, WELSH
from tests.working import script, with_process

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(parallel, "BATCH", 1)
    monkeypatch.setattr(parallel, "usable_cores", lambda: 2)


def results(cases):
    return parallel.in_parallel(with_process, cases, lambda case: 1)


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


@pytest.mark.parametrize(("module", "name"), [(sys, "executable"), (parallel, "SOURCE")])
def test_without_workers_of_the_same_code_the_work_is_done_here(monkeypatch, module, name):
    monkeypatch.setattr(module, name, "./another")
    assert list(results(range(50))) == [(n, os.getpid()) for n in range(50)]


def test_a_script_needs_no_main_guard():
    text = """
from evalkit.replies import parallel
parallel.BATCH, parallel.usable_cores = 1, lambda: 2
print(len({process for _, process in parallel.in_parallel(with_process, range(99), int)}))
"""
    with script(text) as running:
        assert running.communicate(timeout=60) == ("2\n", "")


def test_check_prints_the_same_with_workers_and_all_that_stands_before_a_bad_row(monkeypatch):
    texts = [WELSH, WELSH, ENGLISH, "na " * 60, "Բարև\ufffd", ""] * 8
    path = write(
        "r.jsonl",
        [*({"id": n // 3, "turn": n % 3 + 1, "text": t} for n, t in enumerate(texts)), {"text": "a", "lang": "?"}],
    )
    shared = cli("check", path, "--lang", "cy", "--json", status=2)
    monkeypatch.setattr(parallel, "usable_cores", lambda: 1)
    assert shared.stdout == cli("check", path, "--lang", "cy", "--json", status=2).stdout
    assert len(shared.stdout.splitlines()) == len(texts)
    assert "line 49" in shared.stderr
