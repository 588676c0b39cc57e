import shutil
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.calls import Divergence, Failure, Likelihoods, Reply, Usage
from evalkit.store import Store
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
