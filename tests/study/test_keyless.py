import httpx2
import huggingface_hub
import pytest
import yaml

from evalkit.study import keyless
from tests.conftest import cli, read, write

# Before the fixture replaces it.
HAS = keyless.Hub.has


@pytest.mark.parametrize(
    ("gigabytes", "lacking", "chosen", "said"),
    [
        (128, "?", "gemma-4-31B-it", "62 GB"),
        (32, "?", "gemma-4-E4B-it", "16 GB"),
        (32, "gemma", "SmolLM3-3B", "gemma-4-E4B-it would fit too, but could not be downloaded"),
        (12, "?", "SmolLM3-3B", "6 GB"),
        (32, "/", "SmolLM2-1.7B-Instruct", "could not be downloaded"),
        (4, "?", "SmolLM2-1.7B-Instruct", "may be too much"),
    ],
)
def test_the_best_that_fits_and_can_be_had(monkeypatch, gigabytes, lacking, chosen, said):
    monkeypatch.setattr(keyless, "this_machine", lambda: keyless.Machine(gigabytes << 30, 2))
    monkeypatch.setattr(keyless.Hub, "has", lambda self, repo: lacking not in repo)
    judge, why = keyless.choose()
    assert judge.repo.endswith(chosen) and said in why


@pytest.mark.parametrize(("error", "times"), [(httpx2.ConnectTimeout("slow"), 1), (OSError("not found"), 2)])
def test_a_hub_out_of_reach_is_asked_once_and_a_downloaded_model_never(monkeypatch, error, times):
    asked = []

    def fail(url, timeout):
        asked.append(url)
        raise error

    write("cached/model.safetensors", "")
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", fail)
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda repo, _: {"c/c": "cached/config.json"}.get(repo)
    )
    hub = keyless.Hub()
    assert [HAS(hub, repo) for repo in ("a/a", "b/b", "c/c")] == [False, False, True] and len(asked) == times


def files():
    write("p.jsonl", [{"id": f"q{n}", "question": f"Why {n}?"} for n in range(20)])
    for arm in "ab":
        write(f"{arm}.jsonl", [{"id": f"q{n}", "text": f"{arm}{n}"} for n in range(20)])
    return "file:a.jsonl", "file:b.jsonl", "--prompts", "p.jsonl", "--name", "study", "--dry-run"


@pytest.mark.parametrize("command", ["init", "compare"])
@pytest.mark.parametrize("key", ["", "secret"])
def test_only_the_keyless_judge_goes_without_scores(monkeypatch, command, key):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    said = cli(command, *(files() if command == "compare" else ())).stderr
    study = yaml.safe_load(read("study.yaml"))
    assert study["skip_unfit_judge"] is True and study.get("scores", True) is bool(key)
    time = "5 minutes for about 120 calls" if command == "compare" else "12 minutes for about 280 calls"
    assert (f"very roughly {time} on 2 cores" in said) == ("3 GB" in said) == (not key)


def test_compare_names_the_columns_once():
    for _ in range(2):
        said = cli("compare", *files(), "--judge", "none").stderr
        assert said.count("p.jsonl: using id, question as prompt.") == 1 and "ignoring" not in said
