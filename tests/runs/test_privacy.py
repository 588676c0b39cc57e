"""Nothing that users publish or commit holds a key, an account's details or a path of their machine."""

import shutil
from pathlib import Path

import pytest

from tests.conftest import ROOT, cli, published, questions, read, refuse, served_study, write
from tests.loopback import KEY, Handler


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize(
    ("status", "cause"), [(500, ""), (400, ""), (400, "context length"), (429, "insufficient_quota"), (404, "")]
)
def test_a_servers_words_reach_the_terminal_alone(server, status, cause, batch):
    refuse(server, lambda *_: True, status, f"{cause} for org-Zq81 (jo@example.org), key {KEY[:20]}...")
    study = served_study(server, judge=None, count=1)
    write("study.yaml", study | {"arms": {"m": server.model("gpt-good", batch=batch)}})
    shown = cli("run", "study.yaml", status=2 if status == 404 else 3).stderr
    cli("card", "study.yaml", "README.md")
    assert "org-Zq81" in shown and KEY[:20] not in shown
    assert not any(secret in published() for secret in ("Zq81", "jo@", KEY[:20]))


@pytest.mark.parametrize("ending", ["/sesame/v1", "/v1#sesame"])
def test_a_token_in_an_address_is_written_nowhere(server, monkeypatch, ending):
    route = Handler.route
    monkeypatch.setattr(
        Handler, "route", lambda self, raw: setattr(self, "path", self.path.removeprefix("/sesame")) or route(self, raw)
    )
    refuse(server, lambda number, body: "number 1?" in str(body), 404, "gone")
    model = {"model": "openai:m-good", "base_url": server.url + ending}
    write("study.yaml", {"arms": {"m": model}, "sets": {"set": questions(2)}})
    cli("run", "study.yaml", status=2)
    cli("card", "study.yaml", "README.md")
    assert server.calls and server.url in published() and "sesame" not in published()


@pytest.mark.parametrize("command", [["init"], ["compare", "openai:a", "openai:b", "--dry-run"]])
@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("http://jo:sesame@127.0.0.1:9/v1?key=sesame#sesame", 0),
        ("http://127.0.0.1:9/sesame/v1", 2),
        ("http://jo:sesame", 2),
    ],
)
def test_no_secret_is_copied_from_the_sdks_address(monkeypatch, command, url, status):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    shown = cli(*command, status=status).output
    saved = "".join(map(read, Path().glob("*.yaml")))
    assert "sesame" not in shown + saved and ("http://127.0.0.1:9/v1" in saved) is (status == 0)


def test_no_path_of_the_machine_is_published(server, llama, llama_gguf, tmp_path_factory):
    home = tmp_path_factory.mktemp("Jo Bloggs", numbered=True)
    models = [f"hf:{shutil.copytree(llama, home / run / 'final')}" for run in ("run-1", "run-2")]
    prompts, junk = write(home / "p.txt", "One?\nTwo?\n"), write(home / "junk.gguf", "no model")
    server.listed = str(home / "served.gguf")
    server.rewrite = lambda answer: answer | {"model": server.listed}
    arms = {
        "local": {"model": models[0], "tokenizer": str(llama), "template": str(write(home / "t.txt", "Q: {prompt}"))},
        "served": server.model(server.listed),
    }
    entry = {"prompts": str(prompts), "rubric": str(ROOT / "rubrics/single.yaml"), "settings": {"max_tokens": 2}}
    study = {"arms": arms, "judge": arms["served"], "sets": {"set": entry}, "suites": {"texts": {"t": str(prompts)}}}
    cli("run", write("study.yaml", study))
    brief = ("--prompts", prompts, "--max-tokens", 2)
    cli("gate", *models, f"gguf:{llama_gguf}", f"gguf:{junk}", *brief, status=1)
    cli("compare", *models, *brief, "--judge", "none")
    cli("card", "study.yaml", "README.md", "--gate", "gate")
    assert "run-1/final" in published() and "…/junk.gguf" in published()
    assert not any(part in published() for part in ("Bloggs", home.parent.name, f"{ROOT}/"))
    write("study.yaml", read("study.yaml").replace("run-1", "run-2"))
    assert "differs in its paths" in cli("report", "study.yaml", status=2).stderr
