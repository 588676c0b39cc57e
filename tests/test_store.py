import os
import pickle
import shutil
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evalkit
from evalkit.calls import Divergence, Failure, Likelihoods, Reply, Usage
from evalkit.errors import InputError
from evalkit.store import Store
from evalkit.store.index import Index
from evalkit.store.lines import line_for
from tests.conftest import ROOT, STORE, cli, cli_json, read, served_study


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


INDEX = Path("results/.scratch/store.index")
KEYS = ["a", "b", "c", "d", "x"]


@pytest.fixture
def indexed(monkeypatch):
    """A store whose saved index is trusted without a checksum."""
    monkeypatch.setattr("evalkit.store.index.SMALLEST_SAVED", 1)
    with Store.writable(STORE) as store:
        for key in "abc":
            store.add(key, "m", Reply(f"text {key}", "stop"))
        store.put("run", "one", {"n": 1})
    settle()
    assert INDEX.exists()


def settle():
    time.sleep(0.03)
    return Store(STORE, warn=False)


def reply_line(key, text, model="m"):
    return line_for({"type": "reply", "key": key, "model": model, "result": Reply(text, "stop")})


def append(data):
    with STORE.open("ab") as file:
        file.write(data)


def edit_in_place(old, new):
    """With the same size, inode and mtime."""
    status, data = STORE.stat(), STORE.read_bytes()
    assert old in data and len(old) == len(new)
    with STORE.open("r+b") as file:
        file.write(data.replace(old, new))
    os.utime(STORE, ns=(status.st_atime_ns, status.st_mtime_ns))


def replace_with(data):
    (draft := Path("draft")).write_bytes(data)
    draft.replace(STORE)


def answers(store):
    versions = {key: [(found.result.text, found.line) for found in store.versions(key)] for key in KEYS}
    return versions, store.models, store.names("run"), store.damaged


def plainly_read():
    """What `answers` must give, with no index at all."""
    versions, models, runs, damaged = {key: [] for key in KEYS}, set(), {}, []
    for number, raw in enumerate(STORE.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        try:
            record = orjson.loads(raw)
            del record["crc"]
        except ValueError:
            record = {}
        if line_for(record) != raw + b"\n":
            damaged.append(number)
        elif record["type"] == "reply":
            versions[record["key"]].append((record["result"]["text"], number))
            models.add(record["model"])
        elif record["type"] == "run":
            runs[record["name"]] = None
    return versions, models, list(runs), damaged


CHANGES = {
    "appended": lambda: append(reply_line("a", "again", "another-model") + reply_line("d", "new")),
    "joined": lambda: append(STORE.read_bytes()),
    "joined in front": lambda: replace_with(reply_line("x", "first") + STORE.read_bytes()),
    "checked out": lambda: replace_with(
        STORE.read_bytes().replace(reply_line("b", "text b"), reply_line("x", "text x"))
    ),
    "edited": lambda: edit_in_place(reply_line("b", "text b"), reply_line("x", "text x")),
    "damaged": lambda: edit_in_place(b"text b", b"text B"),
    "torn": lambda: append(reply_line("d", "new")[:30]),
    "without its last line end": lambda: append(reply_line("d", "new")[:-1]),
    "cut": lambda: os.truncate(STORE, 400),
    "emptied": lambda: os.truncate(STORE, 0),
    "from Windows": lambda: replace_with(b"\xef\xbb\xbf" + STORE.read_bytes().replace(b"\n", b"\r\n")),
    "index deleted": INDEX.unlink,
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_index_follows_any_change_to_the_store(indexed, change, caplog):
    CHANGES[change]()
    for _ in range(2):
        caplog.clear()
        assert answers(Store(STORE)) == (expected := plainly_read())
        assert ("is damaged and was skipped" in caplog.text) == bool(expected[-1])
        settle()
    with Store.writable(STORE) as store:
        store.add("a", "m", Reply("last", "stop"))
        store.put("run", "two", {})
        assert answers(store) == plainly_read()
    assert answers(Store(STORE)) == plainly_read()


@pytest.mark.parametrize("change", ["appended", "edited", "damaged", "checked out", "joined"])
@pytest.mark.parametrize("writes_after", [0, 1])
def test_a_change_during_a_run_is_not_taken_for_the_runs_own(indexed, change, writes_after):
    with Store.writable(STORE) as store:
        store.add("d", "m", Reply("ours", "stop"))
        CHANGES[change]()
        for _ in range(writes_after):
            store.add("d", "m", Reply("ours too", "stop"))
    assert answers(Store(STORE)) == plainly_read()


def test_an_index_that_is_damaged_anywhere_or_is_another_stores_is_not_used(indexed):
    whole, expected = INDEX.read_bytes(), plainly_read()
    for at in range(len(whole)):
        for broken in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            INDEX.write_bytes(broken)
            assert answers(Store(STORE)) == expected
    CHANGES["checked out"]()
    settle()
    INDEX.write_bytes(whole)
    assert answers(Store(STORE)) == plainly_read() != expected


def test_a_store_is_read_where_no_index_can_be_written(indexed):
    shutil.rmtree(INDEX.parent)
    INDEX.parent.write_text("a file in the folder's place, which stops root too")
    assert answers(settle()) == plainly_read()


def test_a_line_that_a_reader_saw_half_written_counts_once_it_is_whole(indexed):
    append((line := reply_line("d", "new"))[:30])
    assert settle().damaged == [6]
    append(line[30:])
    assert answers(Store(STORE)) == plainly_read() and Store(STORE).results["d"].text == "new"


@pytest.mark.parametrize("change", ["joined in front", "damaged", "from Windows", "cut"])
def test_an_open_store_never_reads_from_where_a_line_used_to_be(indexed, change):
    store = Store(STORE)
    CHANGES[change]()
    assert [found.result.text for found in store.versions("b")] == [text for text, _ in plainly_read()[0]["b"]]
    assert store.damaged == plainly_read()[-1]


def test_threads_read_while_a_run_appends(indexed):
    shared = Store(STORE)

    def look(_):
        stores = shared, Store(STORE, warn=False)
        texts = [found.result.text for found in stores[1].versions("d")]
        return texts == list(map(str, range(len(texts)))) and all(one.results["b"].text == "text b" for one in stores)

    with Store.writable(STORE) as store, ThreadPoolExecutor(4) as pool:
        looks = pool.map(look, range(60))
        for number in range(300):
            store.add("d", "m", Reply(str(number), "stop"))
        assert all(looks)
    assert answers(Store(STORE)) == plainly_read()


def test_keys_with_one_hash_are_kept_apart():
    with Store.writable(STORE) as store:
        store.add("plumless", "m", Reply("one", "stop"))
    assert zlib.crc32(b"plumless") == zlib.crc32(b"buckeroo") and "buckeroo" not in Store(STORE).results
    append(reply_line("buckeroo", "two"))
    assert {key: reply.text for key, reply in Store(STORE).results.items()} == {"plumless": "one", "buckeroo": "two"}


def test_only_what_is_asked_for_is_read(indexed, monkeypatch):
    with Store.writable(STORE) as store:
        for name in ("mine", "other"):
            store.put("votes", name, {"votes": [{"pair": name}], "time": 1})
            store.put("vote", name, {"pair": name, "time": 1})
            store.put("batch", name, {"model": "m", "keys": [name]})
            store.put("run", name, {})
            store.add(name, "m", Reply(name, "stop"))
        store.put("batch", "other", {"model": "m", "keys": []})
        store.put("batch", "other model's", {"model": "n", "keys": ["k"]})
    parsed, loads = [], orjson.loads
    monkeypatch.setattr(orjson, "loads", lambda line: parsed.append(line) or loads(line))
    monkeypatch.setattr(Index, "_begins", lambda *_: pytest.fail("the whole store was read"))
    store = Store(STORE)
    assert store.votes_on("votes", ["mine"]) == [{"votes": [{"pair": "mine"}], "time": 1}]
    assert store.votes_on("vote", ["mine"]) == [{"pair": "mine", "time": 1}]
    assert (store.open_batches("m"), store.names("run")) == ({"mine": ["mine"]}, ["one", "mine", "other"])
    assert store.results["mine"].text == "mine"
    assert not [line for line in parsed if line.startswith(b'{"type"') and b"mine" not in line]


def test_results_outlive_their_store_and_verify_writes_nothing(server, indexed):
    served_study(server)
    cli("run", "study.yaml")
    results, unread = evalkit.rebuild("study"), Store(STORE)
    shutil.rmtree("results")
    evalkit.publish(results, "eval")
    files = sorted(Path().rglob("*"))
    assert evalkit.verify("eval").differences == [] and sorted(Path().rglob("*")) == files
    assert pickle.loads(pickle.dumps(results.stored.store)).names("run") == ["one", "study"]
    with pytest.raises(InputError, match="Cannot read"):
        unread.versions("a")
