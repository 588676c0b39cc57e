"""Faults planted in exports to a real Ollama are named, and the printed Modelfile mends them."""

import pytest

from evalkit.gating.modelfile import go_template
from evalkit.models.local.template import ChatFormat
from tests import tiny
from tests.conftest import cli, cli_json, published, read, write
from tests.models.studies import backend
from tests.ollama import serving

QUICK = ("--limit", 3, "--max-tokens", 3)
# Like Gemma's: the tokenizer adds a BOS, and the end of a turn is not the EOS.
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<repo_name>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
GO = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<repo_name>\n{{ end }}<|im_start|>assistant\n"
STOP = 'PARAMETER stop "<repo_name>"\n'
GOOD = f'TEMPLATE """{GO}"""\n{STOP}'
FAULTS = {
    "the chat template differs": GOOD.replace("assistant\n", "assistant: "),
    "a stop token is missing": GOOD.replace(STOP, 'PARAMETER stop "<|im_start|>"\n'),
    "the BOS is doubled": GOOD.replace("{{ range", "<|endoftext|>{{ range"),
    "it has a default system prompt": GOOD + 'SYSTEM "Read /home/me/notes/ first."\n',
    "the context is short": GOOD + "PARAMETER num_ctx 256\n",
}


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("ollama")) as running:
        yield running


@pytest.fixture(scope="module")
def source(shelf):
    from transformers import LlamaConfig

    tokenizer = tiny.byte_level_tokenizer()
    tokenizer.chat_template, tokenizer.bos_token = TEMPLATE, "<|endoftext|>"
    ids = {"vocab_size": len(tokenizer), "bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    folder = tiny.save_random(shelf / "exported", LlamaConfig(**tiny.SIZES, **ids), tokenizer)
    return folder, tiny.write_gguf(folder, shelf / "exported.gguf", add_bos=True)


def gate(ollama, folder, *names, status=0):
    return cli_json("gate", f"hf:{folder}", *map(ollama.flag, names), *QUICK, status=status)["candidates"]


def test_each_fault_is_named_alone_and_its_modelfile_mends_it(ollama, source):
    folder, gguf = source
    names = [f"fault{number}" for number in range(len(FAULTS))]
    for name, lines in zip(names, FAULTS.values(), strict=True):
        ollama.create(name, f"FROM {gguf}\n{lines}")
    ollama.create("good", f"FROM {gguf}\n{GOOD}")
    good, *faulty = gate(ollama, folder, "good", *names, status=1)
    assert good["passed"] and "KL not measured" in good["reasons"] and good["modelfile"] is None
    assert [[reason.partition(":")[0] for reason in found["reasons"]] for found in faulty] == [[f] for f in FAULTS]
    assert faulty[0]["reasons"][0].endswith("it writes '>assistant: ', not '>assistant↵'")
    assert "KL is not measured" in read("reports/gate.md") and faulty[0]["modelfile"] in read("reports/gate.md")
    assert not any(str(path) in published() for path in (ollama.folder, gguf.parent, "/home/me"))
    for name, found in zip(names, faulty, strict=True):
        ollama.create(name, found["modelfile"].replace("./model.gguf", str(gguf)))
    assert all(found["passed"] for found in gate(ollama, folder, *names))


def test_the_modelfile_on_the_terminal_restores_the_sources_default_system_prompt(ollama, llama, llama_gguf):
    ollama.create("bare", f'FROM {llama_gguf}\nTEMPLATE "{{{{ .Prompt }}}}"\nPARAMETER num_ctx 128')
    printed = cli("gate", f"hf:{llama}", ollama.flag("bare"), *QUICK, status=1).stdout
    assert all(words in printed for words in ("template differs", "context is short", "KL is not measured"))
    assert "not 'system↵You are" in printed
    ollama.create("bare", printed[printed.index("# To mend") :])
    both = cli_json("gate", f"hf:{llama}", ollama.flag("bare"), f"gguf:{llama_gguf}", *QUICK, "--max-kl", 9)
    assert [(found["passed"], found["kl_measured"]) for found in both["candidates"]] == [(True, False), (True, True)]


def test_a_modelfile_keeps_the_switch_for_thinking(ollama, source):
    switch = "{% if not enable_thinking %}<think>\n\n</think>\n\n{% endif %}"
    reference = {"model": f"hf:{source[0]}", "template": str(write("t.jinja", TEMPLATE + switch))}
    flags = ("gate", str(reference), ollama.flag("thinker"), *QUICK)
    ollama.create("thinker", f"FROM {source[1]}\n{GOOD}")
    (found,) = cli_json(*flags, status=1)["candidates"]
    assert "thinking" in found["notes"][0]
    ollama.create("thinker", found["modelfile"])
    (found,) = cli_json(*flags)["candidates"]
    assert found["passed"] and not found["notes"]


def test_no_template_is_derived_from_one_that_numbers_its_turns(llama):
    numbered = "{% for m in messages %}{{ loop.index }}: {{ m.content }}\n{% endfor %}"
    assert go_template(ChatFormat(backend(f"hf:{llama}").load_vocabulary(), numbered, "m"), "") is None


def test_ollama_is_no_reference_and_takes_no_text():
    assert "needs logits" in cli("gate", "ollama:a", "ollama:b", status=2).output
    assert "--text is for KL" in cli("gate", "hf:a/b", "ollama:b", "--text", write("t.txt", "Hi"), status=2).output
