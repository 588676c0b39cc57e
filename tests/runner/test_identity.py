"""What answered is what the key says, and a run keeps the results that it used."""

import json
import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import evalkit
from evalkit.models.hf.backend import Transformers
from evalkit.models.local import backend as local
from evalkit.models.local.scheduler import Scheduler
from evalkit.store import Store
from tests import scripted, tiny
from tests.conftest import STORE, cli, cli_json, questions, read, rows, served_study, write


def local_study(model="hf:m", **settings):
    entry = {"prompts": questions(6), "settings": {"max_tokens": 4} | settings}
    return {"name": "s", "arms": {"m": model}, "sets": {"set": entry}, "batch_size": 2}


def texts(study, out="."):
    return list(evalkit.run(study, out).outputs.text)


def overwrite(source, target):
    """In place, which also changes weights that are mapped into memory."""
    with Path(target).open("r+b") as file:
        file.write(Path(source).read_bytes())


@pytest.mark.parametrize(("owner", "moment"), [(Transformers, "load_runtime"), (Scheduler, "step")])
def test_weights_that_are_overwritten_during_a_run_never_answer_for_the_old_ones(
    llama, base_model, monkeypatch, owner, moment
):
    shutil.copytree(llama, "m")
    expected, original = texts(local_study(), "clean"), getattr(owner, moment)
    with monkeypatch.context() as patch:
        new = base_model / "model.safetensors"
        patch.setattr(owner, moment, lambda *args: overwrite(new, "m/model.safetensors") or original(*args))
        assert "changed during the run" in cli("run", write("s.yaml", local_study()), status=3).stderr
    overwrite(llama / "model.safetensors", "m/model.safetensors")
    assert texts(local_study()) == expected


def test_only_the_files_that_a_model_reads_are_its_identity(llama):
    shutil.copytree(llama, "m")
    texts(local_study())
    for name in ("metrics.json", "training_config.json", "train.py"):
        write(f"m/{name}", "{}")
    assert evalkit.plan(local_study())["calls"] == 0
    write("m/generation_config.json", '{"eos_token_id": 5}')
    assert evalkit.plan(local_study())["calls"] == 6


def test_a_fix_to_evalkit_redoes_only_the_results_that_it_affects(llama, llama_gguf, monkeypatch):
    from evalkit.models.local.fixes import Fix

    studies = [
        local_study(f"hf:{llama}", temperature=1),
        local_study(f"hf:{llama}"),
        local_study(f"gguf:{llama_gguf}", temperature=1),
    ]
    for study in studies:
        evalkit.run(study)
    fix = Fix("sampler", lambda backend: backend.spec.engine == "hf", lambda request: request.sampling.temperature > 0)
    monkeypatch.setattr(local, "FIXES", [*local.FIXES, fix])
    assert [evalkit.plan(study)["calls"] for study in studies] == [6, 0, 0]


def load(server, name, listed):
    """As if the server were started with the model of this name."""
    server.arm = lambda model, messages: f"{name} answers {messages[-1]['content']}"
    server.rewrite = lambda answer: answer | {"model": name}
    server.listed = name if listed else "served"


def speakers():
    return {row["text"].split()[0] for row in rows("results/study/outputs.jsonl")}


@pytest.mark.parametrize(("listed", "after"), [(True, 0), (True, 3), (False, 3)])
@pytest.mark.parametrize("then", ["old", "new"])
def test_a_server_that_is_restarted_with_another_model(server, listed, after, then):
    load(server, "old", listed)
    server.before = lambda body: len(server.calls) == after and load(server, "new", listed)
    study = served_study(server, judge=None)
    write("study.yaml", study | {"arms": {"m": server.model("m", concurrency=1)}})
    assert "were not kept" in cli("run", "study.yaml", status=3).stderr
    assert "new answers" not in read(STORE)
    server.before = lambda body: None
    load(server, then, listed)
    cli("run", "study.yaml")
    assert speakers() == {then}


def test_an_alias_that_answers_under_its_dated_name_is_no_change(server):
    server.rewrite = lambda answer: answer | {"model": "gpt-good-2026-11-01"}
    for count in (4, 8, 8):
        served_study(server, arms=["gpt-good"], judge=None, count=count)
        cli("run", "study.yaml")
    assert len(server.calls) == 8


@pytest.mark.parametrize("order", [1, -1])
def test_joined_stores_keep_each_runs_own_replies_and_verdicts(server, order):
    served_study(server, name="there")
    server.arm = lambda model, messages: scripted.arm("m-poor" if "good" in model else "m-good", messages)
    cli("run", "study.yaml", "--out", "other")
    served_study(server, name="here")
    server.arm = scripted.arm
    cli("run", "study.yaml")
    outputs, server.calls = read("results/here/outputs.jsonl"), []
    write(STORE, "".join([read(STORE), read(f"other/{STORE}")][::order]))
    assert cli_json("report", "there")["sets"]["single"]["pairs"][0]["losses"] == 8
    for command in ("report", "run"):
        assert cli_json(command, "study.yaml")["sets"]["single"]["pairs"][0]["wins"] == 8
        assert (read("results/here/outputs.jsonl"), server.calls) == (outputs, [])


def test_joined_stores_keep_a_reviewers_later_vote(server):
    served_study(server, judge=None, count=1)
    cli("run", "study.yaml")
    pair = re.search(r'"id":"(\w{32})"', read(cli("review", "study.yaml").stdout.strip()))[1]
    shutil.copytree("results", "other/results")
    for out, time, winner in ((".", 2, "tie"), ("other", 1, "A")):
        votes = {
            "format": "evalkit-votes-1",
            "reviewer": "Ann",
            "votes": [{"pair": pair, "winner": winner, "time": time}],
        }
        cli("review", "study.yaml", "--import", write("votes.json", json.dumps(votes)), "--out", out)
    write(STORE, read(STORE) + read(f"other/{STORE}"))
    assert cli_json("report", "study.yaml")["sets"]["single"]["people"]["pairs"][0]["ties"] == 1


def test_a_store_that_has_lost_judgements_is_incomplete_until_they_are_made_again(server):
    served_study(server)
    whole = cli_json("run", "study.yaml")
    lines = read(STORE).splitlines(keepends=True)
    write(STORE, "".join(line for n, line in enumerate(lines) if n % 2 or "scripted reason" not in line))
    assert not cli_json("report", "study.yaml", status=3)["complete"]
    assert "the store has lost it" in read("reports/study.md")
    assert cli_json("run", "study.yaml") == whole


@pytest.mark.parametrize(("reported", "counted"), [("12", 12), (12.0, 12), (None, 0), (-3, 0), ([1], 0), (10**30, 0)])
def test_a_servers_odd_counts_harm_nothing(server, reported, counted):
    server.rewrite = lambda answer: answer | {"usage": {"prompt_tokens": reported, "completion_tokens": reported}}
    served_study(server, arms=["m"], judge=None, count=1)
    for _ in range(2):
        assert cli_json("run", "study.yaml")["cost"]["models"][0]["usage"]["input"] == counted


class Killed(BaseException):
    """Nothing catches it, so nothing more is written."""


@pytest.mark.parametrize("seed", range(4))
def test_no_history_puts_a_reply_under_the_wrong_model_or_a_verdict_beside_the_wrong_text(
    server, llama, tmp_path, monkeypatch, seed
):
    """Two machines run, are killed, have their weights overwritten and their server restarted, and join their stores."""
    chance = random.Random(seed)
    weights = [llama / "model.safetensors", tiny.model(tmp_path / "second", seed=5) / "model.safetensors"]
    shutil.copytree(llama, "m")
    truth, hashes = {}, []
    for number, file in enumerate(weights):
        overwrite(file, "m/model.safetensors")
        clean = evalkit.run(local_study(), f"clean-{number}")
        hashes.append(clean.summary["arms"]["m"]["id"])
        truth[hashes[-1]] = dict(zip(clean.outputs.id, clean.outputs.text, strict=True))
    server.judge = lambda asked: asked.fill(lambda *_: "A", lambda *_: 3) | {"reason": json.dumps(asked.turns[0][1])}

    def restart():
        server.listed = name = chance.choice(["old", "new"])
        # As with sampling on another machine, the same request never gets the same reply twice.
        server.arm = lambda model, messages: f"{name} {random.getrandbits(64)}"
        server.rewrite = lambda answer: answer | {"model": name}

    def kill():
        raise Killed

    def retrain():
        overwrite(chance.choice(weights), "m/model.safetensors")

    add, due = Store.add, {}

    def add_then_meddle(*arguments):
        add(*arguments)
        due["in"] -= 1
        if not due["in"]:
            due["event"]()

    monkeypatch.setattr(Store, "add", add_then_meddle)
    arms = {"m": "hf:m", "served": server.model("m", concurrency=1)}
    served_by, verdicts = {}, 0
    restart()
    for _ in range(14):
        here, there = chance.sample(["one", "two"], 2)
        due.update({"in": chance.choice([1, 3, 8, 11, 20, -1]), "event": chance.choice([kill, retrain, restart])})
        study = local_study() | {"name": chance.choice("ab"), "arms": arms, "judge": server.model("judge")}
        with suppress(Killed):
            evalkit.run(study, here)
        chance.choice([retrain, restart, lambda: None])()
        if chance.random() < 0.5 and Path(there, STORE).exists():
            write(here / STORE, "".join(chance.sample([read(here / STORE), read(there / STORE)], 2)))
        for name in Store(here / STORE).names("run"):
            results = evalkit.rebuild(name, here)
            ids = {arm: figures["id"] for arm, figures in results.summary["arms"].items()}
            shown = {(row["arm"], row["id"]): row["text"] for row in rows(f"{here}/results/{name}/outputs.jsonl")}
            for (arm, item), text in shown.items():
                if arm == "m":
                    assert text == truth[ids["m"]][item]
                else:
                    assert served_by.setdefault(ids["served"], text.split()[0]) == text.split()[0]
            for row in rows(f"{here}/results/{name}/scores.jsonl"):
                if row["kind"] == "verdict" and row["winner"]:
                    assert json.loads(row["reason"]) == [shown["m", row["id"]], shown["served", row["id"]]]
                    verdicts += 1
    assert verdicts
