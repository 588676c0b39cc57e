"""Kills, full disks, rival runs, damaged stores and bad servers."""

import random
import resource
import shutil
import signal
import tempfile
import threading
import time
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.calls import Divergence, Failure, Likelihoods, Reply, Usage
from evalkit.store import Store
from tests.conftest import ROOT, cli, cli_json, read, served_study, spawn, write
from tests.loopback import Drop, Refusal

STORE = Path("results/store.jsonl")
FILES = ("results/study/outputs.jsonl", "results/study/scores.jsonl", "results/study/summary.json", "reports/study.md")


@pytest.fixture
def clean(server):
    """Runs the study elsewhere, and gives a check that the results here are the same."""
    arms = {name: server.model(name, concurrency=4, timeout=0.5) for name in ("m-good", "mixed")}
    sets = {"single": {"prompts": "cy/single", "limit": 30}, "chat": {"prompts": "cy/chat", "limit": 2}}
    write("study.yaml", {"arms": arms, "judge": server.model("judge", concurrency=4, timeout=0.5), "sets": sets})
    cli("run", "study.yaml", "--out", "clean")
    needed, server.calls = len(server.calls), []

    def finish():
        cli("run", "study.yaml")
        assert [read(name) for name in FILES] == [read(f"clean/{name}") for name in FILES]
        return len(server.calls) - needed

    return finish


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


@pytest.mark.parametrize("fault", ["hang", "drop", "fail"])
def test_a_bad_server(server, clean, fault):
    numbers = count()

    def before(body):
        if next(numbers) % (80 if fault == "hang" else 5) == 0:
            time.sleep(0.7 * (fault == "hang"))
            raise Refusal(500, "oops") if fault == "fail" else Drop

    server.before = before
    assert clean() == 0


def test_a_store_from_a_later_version_is_refused_untouched(server, monkeypatch):
    served_study(server, judge=None)
    with monkeypatch.context() as patch:
        patch.setattr("evalkit.store.VERSION", 99)
        cli("run", "study.yaml")
    before = read(STORE)
    assert "Upgrade evalkit" in cli("run", "study.yaml", status=2).stderr and read(STORE) == before


TEXT = st.text(st.characters(exclude_categories=["Cs"]))
NUMBER = st.floats(allow_nan=False, allow_infinity=False)
RESULTS = st.one_of(
    st.builds(Reply, TEXT, TEXT, TEXT, st.builds(Usage, st.integers(0, 10**9))),
    st.builds(Likelihoods, st.tuples(NUMBER), st.tuples(st.booleans())),
    st.builds(Divergence, NUMBER, st.tuples(NUMBER), st.integers(0, 9), TEXT),
    st.builds(Failure, TEXT),
)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(RESULTS, min_size=1, max_size=5), st.floats(0, 1))
def test_a_store_cut_anywhere_keeps_every_whole_line_and_takes_more(results, share):
    with tempfile.TemporaryDirectory() as folder:
        with Store.writable(path := Path(folder) / "store.jsonl") as store:
            for number, result in enumerate(results):
                store.add(str(number), "m", result)
        whole = path.read_bytes()
        path.write_bytes(whole[: (size := int(len(whole) * share))])
        with Store.writable(path) as store:
            store.add("last", "m", results[0])
        kept = max(0, whole[: size + 1].count(b"\n") - 1)
        assert list(Store(path).results.values()) == [*results[:kept], results[0]]


def test_the_version_1_store_opens_whole():
    """Never make this fixture again: it stands for what users have stored."""
    shutil.copytree(ROOT / "tests/fixtures/version-1", "results")
    summary = cli_json("report", "study")
    single = summary["sets"]["single"]
    assert ([single["pairs"][0][key] for key in ("wins", "ties", "losses")], summary["judge"]["overall"]["passed"]) == (
        [8, 0, 0],
        18,
    )
    assert (single["people"]["votes"], len(summary["sets"]["chat"]["pairs"][0]["by_turn"])) == (8, 14)
    assert cli_json("report", "suite")["suites"]["mine"]["m"]["acc"]["n"] == 9
    assert cli_json("report", "gate")["gate"]["candidates"][0]["verdict"] == "pass"
    assert read(STORE) == read(ROOT / "tests/fixtures/version-1/store.jsonl")
