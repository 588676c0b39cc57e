"""Arms and judges in a real Ollama."""

import pytest
import yaml

import evalkit
from evalkit.calls import Failure, Generate, Message, Sampling
from evalkit.errors import InputError
from evalkit.judge.cases import Answer, Case, Question
from evalkit.judge.parsing import read_picks
from evalkit.judge.prompts import chat_request
from evalkit.models import registry
from evalkit.study.rubric import Rubric
from tests.conftest import ROOT, published, questions, read
from tests.models.studies import ask, backend, replies, study
from tests.ollama import serving

HELLO = (Message("user", "Hello"),)
WILD = {"temperature": 2, "top_k": 1, "top_p": 0.01, "min_p": 0.99, "repeat_penalty": 3, "repeat_last_n": 1}
WILD |= {"presence_penalty": 2, "frequency_penalty": 2, "typical_p": 0.1, "num_predict": 1, "num_ctx": 16, "seed": 9}


@pytest.fixture(scope="module")
def ollama(tmp_path_factory, shelf, llama_gguf):
    with serving(tmp_path_factory.mktemp("ollama")) as running:
        running.create("tiny", f"FROM {llama_gguf}")
        yield running


def opened(written):
    model = backend(written)
    model.fingerprint()
    return model


def texts(written, *samplings):
    requests = [Generate(HELLO, Sampling(max_tokens=48, **sampling)) for sampling in samplings]
    return [reply.text for reply in ask(opened(written), requests)]


def test_every_sampler_is_applied_and_none_comes_from_the_modelfile(ollama):
    hot = {"temperature": 5.0}
    cutoffs = [hot | {"top_k": 1}, hot | {"top_p": 0.001}, hot | {"min_p": 0.9999}]
    changes = [hot, hot | {"seed": 1}, hot | {"top_k": 40}, {"repeat_penalty": 0.3}]
    greedy, *others = plain = texts(ollama.model("tiny", concurrency=1), {}, *cutoffs, *changes)
    assert others[:3] == [greedy] * 3 and len({greedy, *others[3:]}) == 5
    ollama.create("wild", "FROM tiny\n" + "".join(f"PARAMETER {name} {value}\n" for name, value in WILD.items()))
    assert texts(ollama.model("wild", concurrency=1), {}, *cutoffs, *changes) == plain


@pytest.mark.parametrize("name", ["me/Model", "hf.co/me/model-GGUF:Q8_0"])
def test_a_model_that_is_made_again_is_asked_again(ollama, name):
    def run(spelling):
        results = evalkit.run(study(ollama.model(spelling), limit=2), ".")
        assert results.complete and results.figures.cost.usd == 0
        return results.figures.arms["m"].id, list(results.outputs.text)

    ollama.create(name, "FROM tiny")
    first = run(name)
    assert run(name.lower() if ":" in name else f"{name}:latest") == first
    ollama.create(name, 'FROM tiny\nTEMPLATE "{{ .System }}: {{ .Prompt }}"\nSYSTEM "Be a pirate."')
    second = run(name)
    assert second[0] != first[0] and second[1] != first[1]
    assert "the Modelfile adds its default system prompt" in published() and str(ollama.folder) not in published()


def test_long_input_is_read_whole_or_refused(ollama, llama):
    def answer(turns, words, max_tokens=2):
        conversation = (Message("user", "a " * words), Message("assistant", "b")) * turns
        return ask(model, [Generate((*conversation, *HELLO), Sampling(max_tokens=max_tokens))])[0]

    model = opened(ollama.create("short", "FROM tiny\nPARAMETER num_ctx 64"))
    assert answer(3, 500).usage.input > 1500
    for turns, words in [(1, 3000), (6, 500)]:
        assert isinstance(failure := answer(turns, words), Failure) and failure.kind == "overflow"
    model = opened(ollama.model("short", context=256))
    assert answer(1, 200, max_tokens=500).finish == "context"


def test_counts_show_a_cut_that_the_server_did_not_report():
    model = backend("ollama:never-asked")
    body, _ = model.body(Generate(HELLO, Sampling()))
    response = {"message": {"content": "A"}, "done_reason": "stop", "eval_count": 9}
    assert model.result(response | {"prompt_eval_count": 4000}, body, ()).text == "A"
    assert model.result(response | {"prompt_eval_count": 4095}, body, ()).kind == "overflow"


def test_thinking_that_a_model_lacks_is_listed(ollama):
    (reply,) = ask(opened(ollama.model("tiny")), [Generate(HELLO, Sampling(max_tokens=2, thinking=True))])
    assert reply.unmatched == ("Ollama cannot turn this model's thinking on",)


def test_what_ollamas_own_engine_does_differently_is_listed(tmp_path, llama_gguf):
    changes = [{"repeat_penalty": 0.3}, {"temperature": 1000.0, "min_p": 0.9}]
    with serving(tmp_path, OLLAMA_NEW_ENGINE="1") as own:
        written = own.create("tiny", f"FROM {llama_gguf}")
        greedy, penalised, cut_off = texts(written, {}, *changes)
    assert penalised == greedy and cut_off[:5] != greedy[:5]
    assert [len(backend(written).unmatched(Sampling(**change))) for change in [{}, *changes]] == [0, 1, 1]


def test_a_judge_gives_valid_verdicts(ollama, smol_q8):
    answers = ((Answer("Paris."),), (Answer("A banana."),))
    rubric = Rubric.model_validate(yaml.safe_load(read(ROOT / "rubrics/single.yaml")))
    request = chat_request(Case(rubric, (Question("What is the capital of France?"),), answers))
    replied = ask(opened(ollama.create("smol", f"FROM {smol_q8}")), [request])
    (pick,) = read_picks(replied, [1], 1)
    assert pick.outcome in (0, 0.5, 1) and pick.reason


def test_a_model_that_is_not_there_is_named(ollama):
    with pytest.raises(InputError, match=r"has no model 'absent'.*ollama create.*tiny:latest"):
        replies(ollama.model("absent"), questions(1))


def test_batches_are_refused():
    with pytest.raises(ValueError, match="no batch API"):
        registry.parse({"model": "ollama:any", "batch": True})
