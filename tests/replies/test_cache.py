import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit
from evalkit.references import score
from evalkit.replies import inspecting, stamp
from tests.conftest import ROOT, cli, questions, rows, write
from tests.detectors.texts import ENGLISH, WELSH

CACHE = Path("results/.scratch/derived")
TEXTS = [WELSH, ENGLISH, "na " * 60, "Bore\ufffd da", ""]


def study(name="study", texts=TEXTS, **fields):
    write("a.jsonl", [{"id": f"q{n}", "text": text} for n, text in enumerate(texts)])
    write("b.jsonl", [{"id": f"q{n}", "text": f"{WELSH} {n}"} for n in range(len(texts))])
    prompts = questions(len(texts), **{"lang": "cy", "reference": WELSH} | fields)
    return write(f"{name}.yaml", {"arms": {"a": "file:a.jsonl", "b": "file:b.jsonl"}, "sets": {"one": prompts}})


def files(*patterns):
    return {path: path.read_bytes() for pattern in patterns for path in Path().glob(pattern) if path.is_file()}


def outputs():
    return files("results/study/*", "reports/**/*")


@pytest.fixture
def work(monkeypatch):
    """The replies that were inspected or scored."""
    done = []
    for module, name in ((inspecting, "inspect"), (score, "reference_score")):

        def counted(text, *more, real=getattr(module, name), **options):  # noqa: B008
            done.append(text)
            return real(text, *more, **options)

        monkeypatch.setattr(module, name, counted)
    return done


def test_nothing_is_worked_out_twice(work):
    cli("run", study())
    first = outputs()
    assert len(work) == 4 * len(TEXTS)
    for command in (["run", "study.yaml"], ["report", "study.yaml"], ["card", "study.yaml", "card.md"]):
        cli(*command)
    assert len(work) == 4 * len(TEXTS)
    assert outputs() == first


def test_a_changed_arm_replaces_only_its_own_files(work):
    cli("run", study())
    before = set(CACHE.iterdir())
    work.clear()
    cli("run", study(texts=TEXTS[::-1]))
    assert work == 2 * TEXTS[::-1]
    assert set(CACHE.iterdir()) == before
    assert rows("results/study/outputs.jsonl")[0]["flags"] == ["empty"]


@pytest.mark.parametrize("change", [{"lang": "en"}, {"reference": ENGLISH}, {"context": WELSH * 2}])
def test_a_changed_prompt_is_noticed(change):
    cli("run", study())
    first = outputs()
    cli("run", study(**change))
    second = outputs()
    shutil.rmtree(CACHE)
    cli("report", "study")
    assert outputs() == second != first


@pytest.mark.parametrize("harm", [lambda data: data[:-9], lambda data: b"", lambda data: data.replace(b"1.0", b"0.0")])
def test_a_damaged_file_is_made_again(harm):
    cli("run", study())
    first, kept = outputs(), files(f"{CACHE}/*")
    for path, data in kept.items():
        path.write_bytes(harm(data))
    assert files(f"{CACHE}/*") != kept
    cli("report", "study")
    assert (outputs(), files(f"{CACHE}/*")) == (first, kept)


def test_a_cache_that_cannot_be_written_is_done_without():
    cli("run", study())
    first = outputs()
    shutil.rmtree(CACHE)
    CACHE.write_text("in the way")
    cli("report", "study")
    assert outputs() == first


def test_verify_works_everything_out_again(work):
    evalkit.publish(evalkit.run(study()))
    before = files("**/*")
    work.clear()
    assert evalkit.verify().ok
    assert len(work) == 4 * len(TEXTS)
    assert files("**/*") == before


def report_with(folder):
    command = [sys.executable, "-m", "evalkit", "report", "study"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(folder)}, check=True, capture_output=True)


@pytest.mark.slow
def test_a_changed_detector_improves_an_old_report(tmp_path):
    cli("run", study())
    for name in ("evalkit", "rubrics", "prompts"):
        shutil.copytree(ROOT / name, tmp_path / "new" / name)
    with Path("new/evalkit/detectors/loops.py").open("a") as file:
        file.write("find_loop = lambda text, code: Finding('loop', 'new', 0, 0)\n")
    report_with(tmp_path / "new")
    assert all("loop" in row["flags"] for row in rows("results/study/outputs.jsonl"))


def test_an_upgraded_library_is_noticed(monkeypatch):
    before = stamp.stamp.__wrapped__()
    write("site/regex-1.dist-info/METADATA", "Name: regex\nVersion: 1\n")
    monkeypatch.syspath_prepend("site")
    assert stamp.stamp.__wrapped__() != before


def test_the_stamp_covers_all_our_code_that_decides_a_flag_or_a_score():
    import grimp

    graph = grimp.build_graph("evalkit", cache_dir=None)
    used = set().union(*(graph.find_upstream_modules(module.__name__) for module in (inspecting, score)))
    assert "evalkit.detectors.learning" in used
    assert {name.split(".")[1] for name in used} <= {Path(name).stem for name in stamp.COVERED}
