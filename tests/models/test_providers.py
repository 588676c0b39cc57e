"""Each provider's own ways, met through the real SDKs."""

import json

import pytest

from evalkit.models import registry
from evalkit.models.openai.providers import PROVIDERS
from evalkit.runner.prices import find_price
from tests import scripted
from tests.conftest import cli, cli_json, questions, read, refuse, rows, served_study, write
from tests.loopback import Said, profiles
from tests.models.served import wins
from tests.models.studies import backend


def judged_by(server, judge, profile, count=8, kind=None, **options):
    """The arms are ordinary, and only the judge is at the provider."""
    judge = server.model(judge, **options) | ({"server": kind} if kind else {})
    name = judge["model"].partition(":")[2]

    def answer(server, body):
        return profile(server, body) if body["model"] == name else server.chat_completion(body)

    server.profile = answer
    served_study(server, judge=judge, count=count)


def arm_at(server, model, profile, count=8, **options):
    server.profile = profile
    write("study.yaml", {"arms": {"m": server.model(model, **options)}, "sets": {"single": questions(count)}})


def outputs():
    return rows("results/study/outputs.jsonl")


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_provider_has_its_address_key_price_and_judge(name, monkeypatch):
    provider = PROVIDERS[name]
    monkeypatch.setenv(provider.key_variable, "its-own-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "not-for-others")
    model = f"{name}:{provider.judge}"
    client = backend(model).client()
    assert (str(client.base_url), client.api_key, client.organization) == (f"{provider.url}/", "its-own-key", None)
    assert find_price(registry.parse(model)).output > 0
    assert model in cli("init").stderr and model in read("study.yaml")


def test_anthropic_and_openai_are_chosen_first(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "key")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    assert "because OPENAI_API_KEY is set" in cli("init").stderr


def test_a_providers_key_stays_away_from_a_base_url(server, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "the-real-one")
    arm_at(server, "groq:m", profiles.Groq(), count=1)
    cli("run", "study.yaml")
    assert server.calls and "the-real-one" not in json.dumps(server.headers)


def test_a_provider_has_no_batches(server):
    arm_at(server, "gemini:m", None, batch=True)
    assert "'batch' does not apply to gemini" in cli("run", "study.yaml", status=2).stderr


@pytest.mark.parametrize(
    ("judge", "profile", "said"),
    [
        ("deepseek:j", profiles.deepseek, "JSON mode"),
        ("together:j", profiles.no_json, "took no schema, so the format was described"),
        ("j", profiles.mlx_lm, "did not keep to the schema"),
        ("claude-opus-5-6", profiles.Anthropic(properties=1), "took no schema, so the format was described"),
    ],
)
def test_a_judge_with_no_schema_is_told_the_format_and_the_report_says_so(server, judge, profile, said):
    server.owner = "someone"
    judged_by(server, judge, profile)
    summary = cli_json("run", "study.yaml")
    assert wins(summary) == 8 and summary["sets"]["single"]["arms"]["m-good"]["scores"]["task"]["mean"] == 5
    assert said in read("reports/study.md")


def test_a_described_format_is_read_as_strictly(server):
    server.judge = lambda asked: asked.fill(lambda *_: "both", lambda *_: 6)
    judged_by(server, "deepseek:j", profiles.deepseek, count=1)
    figures = cli_json("run", "study.yaml")["sets"]["single"]
    assert figures["pairs"][0]["missing"] == 1 and figures["arms"]["m-good"]["scores"]["task"]["n"] == 0


def test_only_the_schema_that_is_too_large_is_given_up(server):
    judged_by(server, "claude-opus-5-6", profiles.Anthropic(properties=2), concurrency=1)
    assert wins(cli_json("run", "study.yaml")) == 8
    assert server.judge_calls and all("winner" in str(body["output_config"]) for body in server.judge_calls)


def test_lm_studios_answer_is_taken_from_the_reasoning(server):
    judged_by(server, "j", profiles.lm_studio, kind="lmstudio")
    assert wins(cli_json("run", "study.yaml")) == 8
    assert {body["seed"] for body in server.judge_calls} == {0}


@pytest.mark.parametrize(
    ("judge", "profile"),
    [("j", profiles.Vllm(2000)), ("j", profiles.Vllm(2000, counts_input=False)), ("groq:j", profiles.Groq(2000))],
)
def test_a_judge_makes_do_with_the_room_that_is_left(server, judge, profile):
    server.owner, server.listed = "vllm", "j"
    judged_by(server, judge, profile)
    assert wins(cli_json("run", "study.yaml")) == 8
    for body in server.judge_calls:
        assert "max_tokens" not in body or body["max_tokens"] + server.count_tokens(body["messages"]) == 2000


def test_an_arms_token_limit_is_never_lowered(server):
    arm_at(server, "m", profiles.Vllm(1000), count=1)
    assert "context" in cli("run", "study.yaml", status=3).stderr and server.calls == []


def test_groqs_413_is_no_overflow_and_is_not_kept(server):
    judged_by(server, "groq:j", groq := profiles.Groq(100))
    assert "limit of tokens a minute" in cli("run", "study.yaml", status=3).stderr
    assert "judge's context" not in read("reports/study.md")
    groq.tokens_a_minute = 8000
    assert wins(cli_json("run", "study.yaml")) == 8


def test_geminis_limit_for_a_minute_is_waited_out(server):
    window = profiles.Window(requests=2, seconds=0.05)
    judged_by(server, "gemini:j", profiles.Gemini(window))
    assert wins(cli_json("run", "study.yaml")) == 8 and window.refused


def test_geminis_daily_quota_stops_the_run(server):
    arm_at(server, "gemini:m", profiles.Gemini(daily=3), concurrency=1)
    said = cli("run", "study.yaml", status=3).stderr
    assert "tomorrow" in said and "Top it up" not in said and len(server.calls) == 3


def test_geminis_thinking_counts_towards_max_cost(server):
    judged_by(server, "gemini:j", profiles.Gemini(), price=[0, 10])
    spent = cli_json("run", "study.yaml", "--max-cost", 0.15, status=3)["cost"]["models"][-1]["usd"]
    thinking = sum(min(profiles.HIDDEN_THINKING, body["max_tokens"] // 2) for body in server.judge_calls)
    assert 0 < thinking * 10 / 1e6 < spent <= 0.15


def test_geminis_block_is_filtered_and_its_thinking_is_reported(server):
    arm_at(server, "gemini:m", profiles.Gemini(blocks="number 2?"))
    figures = cli_json("run", "study.yaml")["sets"]["single"]
    assert figures["arms"]["m"]["missing"] == 1 and "always thinks" in str(figures["not_matched"])


def test_rate_limit_headers_hold_calls_back_before_any_is_refused(server):
    window = profiles.Window(requests=2, seconds=0.2)
    arm_at(server, "groq:m", profiles.Groq(window=window), concurrency=1)
    assert cli_json("run", "study.yaml")["complete"] and window.refused == 0


def test_a_rate_limit_that_never_lifts_ends_the_run(server):
    refuse(server, lambda *_: True, 429, "Requests rate limit exceeded")
    arm_at(server, "mistral:m", profiles.mistral, count=1)
    assert "HTTP 429" in cli("run", "study.yaml", status=3).stderr


def test_mistrals_parts_are_read_and_model_length_is_a_cut(server):
    server.arm = lambda model, messages: Said("Half a", cut=True)
    arm_at(server, "mistral:m", profiles.mistral, count=1)
    cli("run", "study.yaml")
    assert [outputs()[0][name] for name in ("text", "reasoning", "finish")] == ["Half a", "Let me see.", "context"]
    assert server.calls[0]["random_seed"] == 0


def test_openrouters_errors_in_a_200_are_retried_and_flagged_input_is_filtered(server):
    arm_at(server, "openrouter:m", profiles.OpenRouter([502, 429], flags="number 2?"), concurrency=1)
    summary = cli_json("run", "study.yaml")
    assert summary["complete"] and summary["sets"]["single"]["arms"]["m"]["missing"] == 1


def test_tgi_gets_no_zero_penalty(server):
    server.owner = server.listed = "me/m-good"
    arm_at(server, "me/m-good", profiles.tgi, count=1)
    cli("run", "study.yaml")
    assert outputs()[0]["text"] == scripted.arm("m-good", server.calls[0]["messages"])


@pytest.mark.parametrize(("owner", "asked_again"), [("me/m", 1), ("someone", 0)])
def test_only_tgis_earlier_replies_are_asked_again(server, monkeypatch, owner, asked_again):
    server.owner, server.listed = owner, "me/m"
    arm_at(server, "me/m", None, count=1)
    with monkeypatch.context() as earlier:
        earlier.setattr("evalkit.models.openai.backend.OpenAI.fixes", lambda *_: [])
        cli("run", "study.yaml")
    cli("run", "study.yaml")
    assert len(server.calls) == 1 + asked_again


def test_llama_servers_prompt_cache_is_off_for_arms_only(server):
    options = {"server": "llama-server"}
    arms = {name: server.model(name, **options) for name in ("m-good", "m-poor")}
    study = {"arms": arms, "judge": server.model("j", **options), "sets": {"single": questions(1)}}
    write("study.yaml", study)
    cli("run", "study.yaml")
    assert {(body["model"] == "j", body.get("cache_prompt")) for body in server.calls} == {(False, False), (True, None)}


@pytest.mark.parametrize(
    ("judge", "profile", "effort"),
    [("gemini:j", profiles.Gemini(), "none"), ("claude-haiku-5", profiles.Anthropic(), "low")],
)
def test_the_report_says_when_a_judges_effort_was_dropped(server, judge, profile, effort):
    judged_by(server, judge, profile, effort=effort)
    assert wins(cli_json("run", "study.yaml")) == 8
    report = read("reports/study.md")
    assert "so that was dropped" in report and ("always thinks" in report) == (effort == "none")


@pytest.mark.parametrize(
    ("name", "listed", "owner"),
    [("me/m", "me/m:latest", "me"), ("hf.co/Me/m:q4_0", "hf.co/Me/m:Q4_0", "Me"), ("m", "m:latest", "library")],
)
def test_a_model_made_again_in_ollama_is_asked_again(server, name, listed, owner):
    server.listed, server.owner = listed, owner
    arm_at(server, f"openai:{name}", profiles.Ollama(), count=1)
    for server.created, calls in [(1, 1), (1, 1), (2, 2)]:
        cli("run", "study.yaml")
        assert len(server.calls) == calls


@pytest.mark.parametrize("context", [4096, 8192, 200])
def test_a_verdict_on_input_that_ollama_halved_is_missing_even_if_stored(server, monkeypatch, context):
    server.count_tokens = lambda messages: 9000
    judged_by(server, "j", profiles.Ollama(context), count=1, kind="ollama")
    with monkeypatch.context() as earlier:
        earlier.setattr("evalkit.models.openai.servers.ollama_cut", lambda *_: False)
        assert wins(cli_json("run", "study.yaml")) == 1
    assert cli_json("run", "study.yaml", status=3)["sets"]["single"]["pairs"][0]["missing"] == 1


def test_anthropic_scores_a_conversation_of_14_turns_within_its_grammars_limit(server):
    server.profile = lambda server, body: (
        profiles.Anthropic()(server, body) if body["model"] == "claude-j" else server.chat_completion(body)
    )
    served_study(server, judge=server.model("claude-j"), sets={"chat": {"prompts": "en/chat", "limit": 1}})
    summary = cli_json("run", "study.yaml")
    assert summary["sets"]["chat"]["arms"]["m-good"]["scores"]["memory"]["n"] == 1
    assert not any(summary["judge"]["adapted"])
