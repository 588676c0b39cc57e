import json
import shutil

import pytest

import evalkit
from tests import scripted
from tests.conftest import ROOT, cli, cli_json, read, write
from tests.publishing.folders import EVAL, edit, files, publish, vote, with_new_checksums, with_new_hashes

REPLY = scripted.arm("m-good", [{"content": "What about topic number 3?"}])
VERDICT = r"\"winner\": \"A\""
# The file, its edit, and what must be said of it.
EDITS = [
    ("outputs.jsonl", REPLY, "Forged.", ["outputs.jsonl, set single, arm m-good, id q3, turn 1, text", "Forged.", REPLY]),
    ("scores.jsonl", '"winner":"a"', '"winner":"b"', ['id q0, turn 1, winner: the file has "b", but the store gives "a"']),
    ("summary.json", '"wins": 8', '"wins": 9', ["sets.single.pairs[0].wins: the file has 9, but the store gives 8"]),
    ("votes.jsonl", '"winner":"A"', '"winner":"B"', ["votes.jsonl, set single", "reviewer 1, winner"]),
    ("prompts-1.jsonl", "number 3", "number 33", ["prompts-1.jsonl, id q3, turns[0].prompt", "number 33?", "number 3?"]),
    ("study.yaml", "max_tokens: 1024", "max_tokens: 99", ["study.yaml, line", "99", "1024"]),
    ("report.md", "m-good", "m-best", ["report.md, line", "m-best"]),
    ("replies.html", REPLY, "Forged.", ["replies.html, line", "Forged."]),
    ("summary.json", "{", "[", ["summary.json, line 1"]),
    ("store.jsonl", REPLY, "Forged.", ["outputs.jsonl, set single, arm m-good, id q3, turn 1, text", "Forged.", REPLY]),
    ("store.jsonl", '"winner":"A"', '"winner":"B"', ["votes.jsonl, set single", "reviewer 1, winner"]),
    ("store.jsonl", "number 3?", "number 33?", ["prompts-1.jsonl, id q3"]),
    ("store.jsonl", '"temperature":0.0,"top_p":1.0,"top_k"', '"temperature":9,"top_p":1.0,"top_k"', ["cannot be rebuilt"]),
]  # fmt: skip


@pytest.fixture
def original(server):
    publish(server)
    vote("study.yaml", "Ann")
    cli("publish", "study.yaml", EVAL)
    return files()


def restore(original):
    for name, content in original.items():
        write(EVAL / name, content)


def test_every_edit_is_named_although_checksums_and_hashes_are_made_anew(original):
    for name, old, new, said in EDITS:
        restore(original)
        edit(name, old, new)
        with_new_checksums(EVAL / "store.jsonl")
        with_new_hashes()
        shown = cli("verify", EVAL, status=1).stdout
        assert [part for part in said if part not in shown] == [], shown


def test_every_edit_of_the_judges_answers_fails(original):
    lines = read(EVAL / "store.jsonl").splitlines(True)
    # Not the exam's, where a tie can be as good a mark as a win.
    (run,) = [line for line in map(json.loads, lines) if line["type"] == "run"]
    compared = str(run["value"]["sets"]["single"]["comparisons"])
    verdicts = [number for number, line in enumerate(lines) if VERDICT in line and json.loads(line)["key"] in compared]
    assert len(verdicts) == 8
    for number in verdicts[:4]:
        changed = lines[number].replace(VERDICT, VERDICT.replace("A", "B"))
        write(EVAL / "store.jsonl", "".join([*lines[:number], changed, *lines[number + 1 :]]))
        assert f"store.jsonl, line {number + 1}: it fails its checksum" in evalkit.verify(EVAL).differences
        with_new_checksums(EVAL / "store.jsonl")
        write(EVAL / "manifest.json", original["manifest.json"])
        with_new_hashes()
        assert any(one.startswith(("scores.jsonl", "summary.json")) for one in evalkit.verify(EVAL).differences)


def test_an_edit_that_changes_no_figure_fails_too(original):
    edit("store.jsonl", '"answered_as":"', '"answered_as":"another ')
    with_new_checksums(EVAL / "store.jsonl")
    (difference,) = cli_json("verify", EVAL, status=1)["differences"]
    assert difference.startswith("store.jsonl: it has changed")


def test_every_file_is_missed(original):
    assert any(name.endswith(".svg") for name in original)
    for name in original:
        restore(original)
        (EVAL / name).unlink()
        assert f"{name}: it is missing" in cli("verify", EVAL, status=1).stdout


@pytest.mark.parametrize("ending", [b"\r\n", b"", b"\r\n\r\n"])
def test_line_ends_and_other_files_do_not_matter(server, ending):
    server.arm = lambda model, messages: f"One\r\ntwo\rthree\n{model}"
    publish(server, judge=None, count=2)
    first = files()
    restore({name: content[:-1].replace(b"\n", b"\r\n") + ending for name, content in first.items()})
    write(EVAL / ".gitattributes", "* text=auto\n")
    write(EVAL / "mine/plot.svg", "<svg/>")
    cli("verify", EVAL)
    cli("compare", "m-good=file:eval", "--judge", "none")
    cli("publish", "study", EVAL)
    assert all((EVAL / name).read_bytes() == content for name, content in first.items())


def test_another_version_is_named_and_other_folders_are_refused(server):
    publish(server, judge=None, count=2)
    assert "was made by" not in cli("verify", EVAL).stdout
    write(EVAL / "manifest.json", json.dumps(json.loads(read(EVAL / "manifest.json")) | {"evalkit": "0.0.1"}))
    assert "made by evalkit 0.0.1" in cli("verify", EVAL).stdout
    write(EVAL / "store.jsonl", "version https://git-lfs.github.com/spec/v1\n")
    shown = cli("verify", EVAL, status=1).stdout
    assert "verify it with that one" in shown and "git lfs pull" in shown
    for folder in ("results", "results/study", "nowhere", "study.yaml"):
        assert "no folder that" in cli("verify", folder, status=2).stderr


def test_a_suites_mean_is_worked_out_again():
    shutil.copytree(ROOT / "tests/fixtures/version-1", "results")
    cli("publish", "suite", EVAL)
    edit("store.jsonl", '"acc":{"value":0.0', '"acc":{"value":0.5')
    with_new_checksums(EVAL / "store.jsonl")
    assert "suites.mine.m.acc: the run has 0.5, but its documents give 0.0" in cli("verify", EVAL, status=1).stdout


def test_bits_per_byte_are_checked_against_the_raw_results(llama):
    texts = {"held": str(write("text.txt", "Un dau tri.\nPedwar pump.\nUn dau tri.\n"))}
    write("study.yaml", {"arms": {"m": f"hf:{llama}"}, "suites": {"texts": texts}})
    cli("run", "study.yaml")
    cli("publish", "study", EVAL)
    cli("verify", EVAL)
    edit("store.jsonl", '"logprobs":[-', '"logprobs":[-1')
    with_new_checksums(EVAL / "store.jsonl")
    with_new_hashes()
    assert "suites.held.m.bits_per_byte" in cli("verify", EVAL, status=1).stdout


def test_a_store_that_has_lost_its_run_says_so(original):
    restore(original | {"store.jsonl": b""})
    assert "intact records of 0 runs" in cli("verify", EVAL, status=1).stdout
