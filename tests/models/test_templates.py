"""Chat templates as people really have them, and the markers that models write."""

import json
import shutil
from pathlib import Path

import pytest

from evalkit.calls import Generate, Message, Sampling, Score, ScoreText, Trace
from evalkit.errors import InputError
from evalkit.models import registry
from evalkit.models.base import Workspace
from evalkit.models.hf.backend import Transformers
from evalkit.models.local import generation
from evalkit.models.local.end_of_turn import EndOfTurn, unlisted_end
from evalkit.models.thinking import split_reasoning
from tests.conftest import cli, read, write
from tests.models.studies import backend, replies, study

ASK = (Message("user", "Hi"),)
REQUESTS = {
    "chat": Generate(ASK, Sampling()),
    "system": Generate((Message("system", "Be brief."), *ASK), Sampling()),
    "raw": Generate("Hi", Sampling()),
    "chat score": Score(ASK, ("a",)),
    "raw score": Score("Hi", ("a",)),
    "text": ScoreText("Hi"),
    "trace": Trace("", "Hi", "reference"),
}


def template(end, first="", each=""):
    return first + "{% for m in messages " + each + " %}{{ m.role }}: {{ m.content }}{{ '" + end + "' }}{% endfor %}"


DROPS_SYSTEM = template("<|im_end|>", each="if m.role != 'system'")


def renewed(model):
    local = backend(model)
    return {name for name, request in REQUESTS.items() if local.fixes(request)}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("evalkit.models.local.quirks.user_cache_path", lambda name: tmp_path / "cache")


@pytest.mark.parametrize(
    ("end", "expected"),
    [
        ("<|im_end|>\n", None),
        (" <|im_end|>", None),
        ("<|endoftext|>\n", EndOfTurn("<|endoftext|>", True)),
        ("<|done|><|next|>", EndOfTurn("<|done|>", True)),
        ("<|done|><|im_end|>", EndOfTurn("<|done|>", False)),
        ("\n###\n", EndOfTurn("\n###\n", True)),
        ("\n\n", EndOfTurn("\nuser:", False)),
        ("<|END_RESPONSE|><|im_end|>", None),
        ("<|end|><|start|>assistant<|channel|>", None),
    ],
)
def test_the_end_of_turn_is_learnt_from_the_template(llama, end, expected):
    local = backend({"model": f"hf:{llama}", "template": template(end)})
    assert unlisted_end(local.chat_format(local.load_vocabulary()), ()) == expected


@pytest.mark.parametrize("arm", ["hf", "gguf"], indirect=True)
@pytest.mark.parametrize("end", ["<|done|>", "<repo_name>"])
def test_a_reply_stops_at_the_end_of_turn_and_the_report_says_what_the_config_lacks(arm, end, monkeypatch):
    tokens = iter(backend(arm).load_vocabulary().encode(f"Yes.{end} and so on and on", controls=True))
    monkeypatch.setattr(generation, "draw", lambda *_: next(tokens))
    model = {"model": arm, "template": template(end)}
    assert list(replies(model, limit=1, temperature=1, max_tokens=16).text) == ["Yes."]
    assert "an export will run on" in read("reports/s.md")
    assert renewed(model) == {"chat", "system"}
    assert renewed(model | {"stop": end}) == renewed(arm) == set()


@pytest.mark.parametrize("arm", ["hf", "gguf"], indirect=True)
def test_a_dropped_system_prompt_is_not_matched(arm):
    model = {"model": arm, "template": DROPS_SYSTEM}
    replies(model, limit=1)
    assert "drops the system prompt" not in read("reports/s.md")
    replies(model | {"system": "Be brief."}, limit=1)
    assert "drops the system prompt" in read("reports/s.md")
    assert renewed(model) == {"system"}


def test_a_refused_system_prompt_has_a_remedy_before_the_weights_load(llama, monkeypatch):
    monkeypatch.setattr(Transformers, "load_runtime", None)
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
    model = {"model": f"hf:{llama}", "template": template("<|im_end|>", refusal), "system": "Be brief."}
    assert "Remove 'system'" in cli("run", write("s.yaml", study(model)), status=2).stderr


def test_a_bos_is_inferred_only_where_the_model_needs_one(gemma, llama):
    shutil.copytree(gemma, "m")
    write("m/tokenizer.json", json.dumps(json.loads(read("m/tokenizer.json")) | {"post_processor": None}))
    local = backend("hf:m")
    chat = local.chat_format(local.load_vocabulary())
    for prompt in ("Hi", ASK):
        tokens = chat.encode(chat.render(prompt))
        assert (tokens[0], tokens.count(2)) == (2, 1)
    assert renewed("hf:m") == {"raw", "raw score", "text", "trace"}
    assert renewed({"model": "hf:m", "template": "alpaca"}) == set(REQUESTS)
    assert renewed(f"hf:{gemma}") == set()
    assert not backend(f"hf:{llama}").load_vocabulary().adds_bos


def test_a_template_in_chat_template_json_is_found(base_model):
    shutil.copytree(base_model, "m")
    write("m/chat_template.json", json.dumps({"chat_template": DROPS_SYSTEM}))
    assert backend("hf:m").load_vocabulary().chat_template == DROPS_SYSTEM
    write("m/chat_template.json", "[]")
    with pytest.raises(InputError, match="must hold"):
        backend("hf:m").load_vocabulary()


def test_quirks_are_remembered_in_a_disposable_file(llama, monkeypatch):
    model = {"model": f"hf:{llama}", "template": template("<|END_RESPONSE|><|im_end|>", "<|START_RESPONSE|>")}
    assert renewed(model) == {"chat", "system"}
    (note,) = Path("cache/quirks").iterdir()
    note.write_text("torn")
    assert renewed(model) == {"chat", "system"}
    monkeypatch.setattr(Transformers, "load_vocabulary", None)
    assert renewed(model) == {"chat", "system"}


def test_a_model_that_cannot_be_read_has_no_fixes():
    write("junk.gguf", "not a model")
    assert renewed("gguf:junk.gguf") == set()
    absent = registry.create(registry.parse("hf:nobody/nothing"), Workspace(Path(), Path(), offline=True))
    assert absent.fixes(REQUESTS["chat"]) == []


@pytest.mark.parametrize(
    ("text", "answer", "reasoning"),
    [
        ("<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Ie.", "Ie.", "Hm."),
        ("<|start|>assistant<|channel|>final<|message|>Ie.<|return|>", "Ie.", ""),
        ("<|channel|>analysis<|message|>Hm", "", "Hm"),
        ("analysisHm.assistantfinalIe.", "Ie.", "Hm."),
        ("analysisThe user asks", "", "The user asks"),
        ("<|START_THINKING|>Hm.<|END_THINKING|><|START_RESPONSE|>Ie.<|END_RESPONSE|>", "Ie.", "Hm."),
        ("Hm.<|END_THINKING|><|START_RESPONSE|>Ie", "Ie", "Hm."),
        ("Ie.<|END_RESPONSE|>", "Ie.", ""),
        ("Hm.</think>Ie.", "Ie.", "Hm."),
        ("Hm. </think>\n\nIe.", "Ie.", "Hm."),
        ("Hm\n</think>\nIe.", "Ie.", "Hm"),
    ],
)
def test_markers_are_split_off(text, answer, reasoning):
    assert split_reasoning(text) == (answer, reasoning)


@pytest.mark.parametrize(
    "text",
    ["analysis of data", "analysisResult = 1", "Use the </think> tag.", "Write `</think>` last.", "```\n</think>\nx"],
)
def test_an_answer_that_only_mentions_a_marker_is_whole(text):
    assert split_reasoning(text) == (text, "")
