import random
import resource
import signal
import threading
import time
from itertools import count

import pytest

from evalkit.store import Store
from tests.conftest import STORE, cli, read, spawn, write
from tests.loopback import Drop, Refusal

FILES = ("results/study/outputs.jsonl", "results/study/scores.jsonl", "results/study/summary.json", "reports/study.md")


@pytest.fixture
def timeout():
    """Long, since a call that times out on a busy machine is made again, and these tests count calls."""
    return 300


@pytest.fixture
def clean(server, timeout):
    """Runs the study elsewhere, and gives a check that the results here are the same."""
    arms = {name: server.model(name, concurrency=4, timeout=timeout) for name in ("m-good", "mixed")}
    sets = {"single": {"prompts": "cy/single", "limit": 30}, "chat": {"prompts": "cy/chat", "limit": 2}}
    write("study.yaml", {"arms": arms, "judge": server.model("judge", concurrency=4, timeout=timeout), "sets": sets})
    cli("run", "study.yaml", "--out", "clean")
    needed, server.calls = len(server.calls), []

    def finish():
        cli("run", "study.yaml")
        assert [read(name) for name in FILES] == [read(f"clean/{name}") for name in FILES]
        return len(server.calls) - needed

    return finish


@pytest.mark.slow
def test_twenty_kills_lose_only_the_calls_in_flight(server, clean):
    chance = random.Random(0)
    for _ in range(20):
        reached, target = threading.Event(), len(server.calls) + chance.randint(1, 18)
        server.before = lambda body, reached=reached, target=target: len(server.calls) >= target and reached.set()
        with spawn("run", "study.yaml") as process:
            assert reached.wait(60)
            time.sleep(chance.random() / 500)
            process.kill()
    assert clean() <= 20 * 4


def test_ctrl_c_writes_results_and_exits_3(server, clean):
    with spawn(
        "run", "study.yaml", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    ) as process:
        numbers = count()
        server.before = lambda body: next(numbers) == 20 and process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 3 and "Traceback" not in errors and "incomplete" in read("reports/study.md")
    assert clean() <= 4


def test_a_full_disk_gives_a_message_and_loses_nothing(clean):
    with spawn(
        "run", "study.yaml", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
    ) as process:
        errors = process.communicate()[1]
    assert process.returncode == 3 and "File too large" in errors and "Traceback" not in errors
    assert clean() <= 4


def test_a_second_run_on_one_store_is_turned_away(clean):
    with Store.writable(STORE), spawn("run", "study.yaml") as process:
        assert "Another evalkit" in process.communicate()[1] and process.returncode == 3
    assert clean() == 0


def test_a_damaged_line_costs_one_call(clean):
    clean()
    lines = STORE.read_bytes().splitlines(keepends=True)
    lines[10] = lines[10].replace(b'"text":"', b'"text":"X')
    STORE.write_bytes(b"".join(lines))
    assert "line 11 is damaged" in cli("report", "study.yaml", status=3).stderr
    assert clean() == 1


@pytest.mark.parametrize("fault", [Drop(), Refusal(500, "oops")], ids=["drop", "fail"])
def test_a_bad_server(server, clean, fault):
    numbers = count()

    def before(body):
        if next(numbers) % 5 == 0:
            raise fault

    server.before = before
    assert clean() == 0


@pytest.mark.parametrize("timeout", [4])
def test_a_call_that_hangs_is_made_again(server, clean):
    numbers, finished, released = count(), threading.Event(), []

    def before(body):
        if next(numbers) % 80 == 0:
            released.append(finished.wait(120))
            raise Drop

    server.before = before
    assert clean() == 0
    # The run ended while those calls still hung.
    assert not released
    finished.set()
