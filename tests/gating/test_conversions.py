"""A faithful conversion passes, with a note on what llama.cpp always does. A damaged one still fails."""

import json
import shutil
from pathlib import Path

import pytest

from evalkit.calls import Trace
from evalkit.gating.mismatch import compare_tokenizers
from evalkit.gating.record import ModelRecord
from evalkit.models.local import backend as local
from evalkit.models.local.fixes import Fix
from tests import tiny
from tests.conftest import cli_json, read, rows, write
from tests.gating.test_gate import TEXT
from tests.models.studies import backend

QUICK = ("--limit", 3, "--max-tokens", 2, "--max-kl", 9)
PRECOMPOSED_ZA = "\u095b"


def changed(source, folder, file, **fields):
    shutil.copytree(source, folder)
    write(f"{folder}/{file}", json.dumps(json.loads(read(f"{folder}/{file}")) | fields))
    return Path(folder)


def test_text_that_is_not_nfc_is_a_note(llama):
    qwen = changed(llama, "qwen", "tokenizer.json", normalizer={"type": "NFC"})
    settings = json.loads(read("qwen/tokenizer_config.json")) | {"tokenizer_class": "TokenizersBackend"}
    write("qwen/tokenizer_config.json", json.dumps(settings))
    tiny.write_gguf(qwen, Path("q.gguf"))
    text = write("t.txt", f"{TEXT}One {PRECOMPOSED_ZA} here.\n")
    (found,) = cli_json("gate", "hf:qwen", "gguf:q.gguf", "--text", text, *QUICK)["candidates"]
    assert found["passed"] and "not NFC" in found["notes"][0]
    assert "not NFC" in read("reports/gate.md") and "not NFC" in read("results/gate/MANIFEST.json")
    # Under transformers, a lost normaliser is damage.
    with_it, without = (backend(f"hf:{folder}").load_vocabulary() for folder in (qwen, llama))
    assert compare_tokenizers(with_it, without, [PRECOMPOSED_ZA]).fault


def test_llama_cpps_space_after_a_special_token_is_a_note_and_a_templates_is_damage():
    source = tiny.sentencepiece_model(Path("spm"))
    tiny.write_gguf(source, Path("good.gguf"))
    tiny.write_gguf(source, Path("bad.gguf"), template=tiny.INST_TEMPLATE.replace(" [INST]", "[INST]"))
    flags = ("--text", write("t.txt", TEXT), *QUICK)
    good, bad = cli_json("gate", "hf:spm", "gguf:good.gguf", "gguf:bad.gguf", *flags, status=1)["candidates"]
    assert "space after a special token" in good["notes"][0] and good["kl"] < 1e-3 and good["verdict"] != "fail"
    assert bad["verdict"] == "fail" and "chat template differs" in bad["reasons"][0]
    vocabularies = (backend(model).load_vocabulary() for model in ("hf:spm", "gguf:good.gguf"))
    assert "space before a text" in compare_tokenizers(*vocabularies, [" indented"]).notes[0]


@pytest.mark.parametrize("forced", [True, False])
def test_both_engines_start_later_windows_with_a_bos_that_only_the_template_writes(llama, forced):
    shutil.copytree(llama, "m")
    write("m/chat_template.jinja", "{{ bos_token }}" + read("m/chat_template.jinja"))
    tiny.write_gguf(Path("m"), Path("m.gguf"), add_bos=forced)
    reference = json.dumps({"model": "hf:m", "context": 400})
    text = write("t.txt", (TEXT.replace("\n", " ") * 4).strip())
    (found,) = cli_json("gate", reference, "gguf:m.gguf", "--text", text, *QUICK)["candidates"]
    assert found["kl"] < 1e-3


def test_a_fix_to_the_reference_renews_the_candidates_traces(llama, llama_gguf, monkeypatch):
    def traces():
        cli_json("gate", f"hf:{llama}", f"gguf:{llama_gguf}", "--text", write("t.txt", TEXT), *QUICK)
        return sum("same_top" in json.dumps(row) for row in rows("results/store.jsonl") if "key" in row)

    before = traces()
    fix = Fix("new", lambda model: model.spec.engine == "hf", lambda request: isinstance(request, Trace))
    monkeypatch.setattr(local, "FIXES", [*local.FIXES, fix])
    assert traces() == 2 * before > 0


def test_old_records_still_load():
    assert ModelRecord.model_validate({"bytes": 1, "files": {}, "mismatches": [], "traces": {}}).notes == []
