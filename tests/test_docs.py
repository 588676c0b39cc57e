"""The manual's commands, snippets and recipes, and the example studies, run with tiny models standing in."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from evalkit.models.anthropic.backend import Anthropic
from evalkit.models.ollama.backend import Ollama
from evalkit.readers.yaml_file import parse_yaml
from evalkit.study.load import load_study, read_rubric, validate
from evalkit.study.prompts import read_prompts
from evalkit.study.spec import StudySpec
from evalkit.suites import lm_eval_tasks
from tests import tiny
from tests.conftest import ROOT, cli, questions, read, rows, write
from tests.loopback import KEY
from tests.ollama import serving
from tests.suites.tasks import task

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OLLAMA_PAGE = ROOT / "docs/ollama.md"
EXAMPLES = sorted((ROOT / "examples").glob("*.yaml"))
SENTENCES = [f"Mae hi'n braf heddiw yn y pentref rhif {n}, ac mae pawb yn hapus." for n in range(12)]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read(page), re.M | re.S)


def commands(text):
    """Ray is left to test_ray.py, which keeps it off the network."""
    found = re.findall(r"^(?:# +| +- run: |\.venv/bin/)?evalkit (.*)", text, re.M)
    return [shlex.split(command, comments=True) for command in found if "--ray" not in command]


def shortened(study):
    for name, entry in study.get("sets", {}).items():
        entry = study["sets"][name] = {"prompts": entry} if isinstance(entry, str) else entry
        entry |= {"limit": 2, "settings": entry.get("settings", {}) | {"max_tokens": 4}}
    return study


def run(command):
    brief = ["--limit", 2, "--max-tokens", 4] * (command[0] in ("compare", "gate"))
    # A random model's quant has no verdict that is known beforehand.
    lenient = ["--max-kl", 1000] * (command[0] == "gate")
    if "--import" in command:
        page = read(cli("review", command[1]).stdout.strip())
        votes = [{"pair": pair, "winner": "A"} for pair in re.findall(r'"id":"(\w{32})"', page)]
        for name in command[command.index("--import") + 1 :]:
            write(name, json.dumps({"format": "evalkit-votes-1", "reviewer": name, "votes": votes}))
    assert cli(*command, *brief, *lenient).output.strip()


@pytest.fixture
def project(server, monkeypatch, llama, llama_gguf, qwen, gemma, base_model, tmp_path):
    """A user's folder, with all that the manual names. A folder takes the place of the hub model of its name."""
    monkeypatch.setattr(Anthropic, "hosted_url", server.url)
    # Never the Ollama that this machine may be running.
    monkeypatch.setattr(Ollama, "hosted_url", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    stand_ins = {
        **dict.fromkeys(["me/cymraeg-v4", "them/cymraeg-7b", "HuggingFaceTB/SmolLM2-135M-Instruct"], llama),
        **dict.fromkeys(["me/cymraeg-v3", "Qwen/Qwen3-4B", "HuggingFaceTB/SmolLM2-360M-Instruct"], qwen),
        **dict.fromkeys(["them/base", "me/hayeren-base"], base_model),
        **{f"v4-{quant}.gguf": llama_gguf for quant in ("F16", "Q8_0", "Q6_K", "Q4_K_M")},
        "google/gemma-4-E4B-it": gemma,
    }
    for name, target in stand_ins.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).symlink_to(target)
    for name in ("held-out.txt", "english.txt", "corpus/part.txt"):
        write(name, "\n".join(SENTENCES))
    for step in (10, 20):
        shutil.copytree(llama, f"out/checkpoint-{step}")
    write(
        "held-out.json", json.dumps([{"instruction": f"Pwnc {n}?", "output": text} for n, text in enumerate(SENTENCES)])
    )
    write("README.md", "---\nlicense: mit\n---\n# My model\n")
    write("prompts.csv", "id,prompt\n" + "".join(f"q{n},Pwnc {n}?\n" for n in range(12)))
    write("outputs/v2.jsonl", [{"id": f"q{n}", "text": text} for n, text in enumerate(SENTENCES)])
    for name in ("votes.csv", "people.csv"):
        write(name, "question_id,model_a,model_b,winner\n1,v3,v4,model_b\n2,v3,v4,tie\n")
    arms = {"v3": server.model("m-poor"), "v4": server.model("m-good")}
    write("study.yaml", {"arms": arms, "judge": "anthropic:claude-opus-5-6", "sets": {"single": questions(8)}})
    task()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(read(page)) and page != OLLAMA_PAGE], ids=lambda page: page.name
)
def test_the_documented_commands_run(project, page):
    cli("run", "study.yaml")
    for command in commands("\n".join(blocks(page, "(?:sh|yaml)"))):
        run(command)


def test_the_documented_ollama_commands_run(project, llama_gguf, monkeypatch, tmp_path):
    gate, compare = commands("\n".join(blocks(OLLAMA_PAGE, "sh")))
    with serving(tmp_path) as ollama:
        monkeypatch.setattr(Ollama, "hosted_url", ollama.url)
        for name in ("mine", "stock"):
            ollama.create(name, f'FROM {llama_gguf}\nTEMPLATE "{name}: {{{{ .Prompt }}}}"')
        assert "the chat template differs" in cli(*gate, "--limit", 2, "--max-tokens", 4, "--json", status=1).stdout
        run(compare)


@pytest.mark.parametrize("page", ["README.md", "docs/report.md"])
def test_what_the_manual_quotes_is_what_the_stored_run_gives_today(page):
    write("results/store.jsonl", (ROOT / "results/store.jsonl").read_bytes())
    cli("report", "smol-welsh")
    quoted = re.findall(r"^> (.+)", read(ROOT / page).replace("](reports/", "]("), re.M)
    assert quoted and [line for line in quoted if line not in read("reports/smol-welsh.md")] == []


def test_the_python_snippet_runs(project, capsys):
    exec(blocks(ROOT / "docs/python.md", "python")[0])
    assert "v4 is" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_are_valid_and_links_lead_somewhere(page):
    for source in blocks(page, "yaml"):
        document = parse_yaml(source, page)
        if "criteria" in document.data:
            assert read_rubric(write("rubric.yaml", source)).criteria
        elif "jobs" not in document.data:
            document.data.update({"name": "n", "arms": {"a": "hf:a"}} | document.data)
            assert validate(StudySpec.model_validate, document).arms
    for source in blocks(page, "json"):
        assert len(read_prompts(write("prompts.jsonl", source))) == len(source.splitlines())
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", read(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_valid_and_does_its_users_job(project, example, qwen, monkeypatch):
    shutil.copytree(example.parent, ".", dirs_exist_ok=True)
    spec = load_study(parse_yaml(read(example), example)).spec
    assert all(lm_eval_tasks._folders_defining([name]) for name in spec.suites.tasks)
    # A named task's data is on the hub, so a local task of the same name stands in.
    load = lm_eval_tasks.load
    monkeypatch.setattr(lm_eval_tasks, "load", lambda name, folder: load(task(name=name), folder))
    tiny.grown_adapter(Path("me/nepali-lora"), qwen)
    write(example.name, shortened(yaml.safe_load(read(example))))
    for command in (listed := commands(read(example))):
        run(command)
    if listed:
        card = read("README.md")
        assert "model-index:" in card and "## Evaluation" in card and all(arm in card for arm in spec.arms)


def test_the_recipes_add_an_engine_a_figure_a_detector_and_a_rubric():
    """Each block of the page that names a file is that file, or else a change to it."""
    for name in ("evalkit", "prompts", "rubrics"):
        shutil.copytree(ROOT / name, name)
    page = read(ROOT / "docs/architecture.md")
    for path, kind, source in re.findall(r"`(evalkit/\S+)`:\n\n```(python|diff)\n(.*?)^```", page, re.M | re.S):
        if kind == "python":
            write(path, source)
            continue
        for change in source.split("@@\n"):
            old, new = ("".join(line[1:] for line in change.splitlines(True) if line[0] != sign) for sign in "+-")
            assert read(path).count(old) == 1, old
            write(path, read(path).replace(old, new))
    write("rubrics/learner.yaml", blocks(ROOT / "docs/judging.md", "yaml")[1])
    prompts = str(write("prompts.txt", "Hello there\nGood morning to you\n"))
    arms = {"plain": "echo:anything", "loud": {"model": "echo:anything", "shout": True}}
    write("study.yaml", {"arms": arms, "sets": {"set": {"prompts": prompts, "rubric": "learner"}}})
    environment = os.environ | {"PYTHONPATH": str(Path.cwd())}
    subprocess.run([sys.executable, "-m", "evalkit", "run", "study.yaml"], check=True, env=environment)
    assert [row["flags"] for row in rows("results/study/outputs.jsonl")] == [[], [], ["shouting"], ["shouting"]]
    assert json.loads(read("results/study/summary.json"))["sets"]["set"]["arms"]["plain"]["longest"] == 19
    assert " Shouting |" in read("reports/study.md") and "| plain | 19 |" in read("reports/study.md")
