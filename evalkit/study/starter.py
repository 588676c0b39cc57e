"""The commented study that `init` writes."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from evalkit.disk import write_jsonl, write_text
from evalkit.errors import InputError
from evalkit.language.codes import language_name
from evalkit.study import builtin, keyless
from evalkit.study.default_judge import default_judge
from evalkit.study.default_sets import has_prompts
from evalkit.study.prompts import balanced, read_prompts
from evalkit.study.public import AYA, public_set

_STARTER_PROMPTS = 40
_STUDY = """\
# Run this with: evalkit run {file}   (--dry-run shows the calls and the cost first)
# Paths start from this file's folder. Results go to results/ and reports/.
name: {name}

# The models to compare. Put your own in place of these two small ones.
arms:
  small: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  larger: hf:HuggingFaceTB/SmolLM2-360M-Instruct
  # tuned: {{model: "hf:me/model", quantization: nf4, system: "Answer briefly."}}
  # quant: gguf:models/model-Q4_K_M.gguf
  # served: {{model: "openai:model", base_url: "http://127.0.0.1:8080/v1"}}
  # earlier: file:replies.jsonl

# A list makes a panel. With no judge, a run rests on references and flags.
judge: {judge}
# A judge that fails its exam is asked nothing more.
skip_unfit_judge: true
{scores}
# Compare each arm with this one, and not all pairs.
# baseline: small

# Settings belong to a set, so every arm gets the same. 'limit: 20' takes a balanced part of a set.
sets:
{sets}
# lm-eval tasks, and bits per byte on your own text, for hf: and gguf: arms.
# suites:
#   tasks: [auto, tasks/mine.yaml]
#   texts: {{held-out: held-out.txt}}
"""
_NO_SCORES = """\
# Only compare pairs. Rubric scores would be most of a local judge's time.
scores: false
"""
_SINGLE = """\
  single:
    prompts: {prompts}
    settings: {{temperature: 0, max_tokens: 1024}}
"""
_CHAT = """\
  chat:
    prompts: {lang}/chat
    settings: {{temperature: 0.3, top_p: 0.9, min_p: 0.05, repeat_penalty: 1.05, seed: 1}}
"""


def write_starter(path: Path, lang: str) -> Iterator[str]:
    """Yields what the user should know."""
    public = None if has_prompts(lang) else public_set(lang)
    prompts_file = None if public or has_prompts(lang) else path.with_name(f"prompts-{lang}.jsonl")
    for file in (path, prompts_file):
        if file and file.exists():
            raise InputError(f"{file} is there already. Move it, or name another study: evalkit init FOLDER/NAME.yaml")
    judging = default_judge()
    if prompts_file:
        sets = _SINGLE.format(prompts=prompts_file.name)
    elif public:
        sets = _SINGLE.format(prompts=public.source) + f"    lang: {_as_yaml(lang)}\n"
    else:
        sets = _SINGLE.format(prompts=f"{lang}/single") + _CHAT.format(lang=lang)
    judge, scores = _as_yaml(judging.judge), _NO_SCORES if judging.local else ""
    write_text(path, _STUDY.format(file=path.name, name=_as_yaml(path.stem), judge=judge, scores=scores, sets=sets))
    yield f"Wrote {path}. Its judge is {judging.why}."
    if judging.local:
        yield f"Judging two models on 100 prompts takes {keyless.likely_time(judging.local, keyless.calls_for(100))}."
    if prompts_file:
        write_jsonl(prompts_file, _editable_prompts(lang))
        language = language_name(lang)
        yield (
            f"There are no built-in prompts in {language}, so {prompts_file} holds English ones that ask for it. "
            f"Rewrite them in {language}, for its speakers, and add more: 150 can detect a 65:35 preference."
        )
    if public:
        yield f"Its {language_name(lang)} prompts are from {AYA} on the hub: {public.written_by}."
    if public or prompts_file:
        yield f"A strong model can write a set for you instead: evalkit prompts --lang {lang} --with MODEL"
    yield f"Name your models under 'arms', then run: evalkit run {path}"


def _as_yaml(value: object) -> str:
    """On one line, in quotes if it needs them. It is dumped inside a list, since a lone value gets an end marker."""
    listed = yaml.safe_dump([value], default_flow_style=True, width=10**6)
    return listed.removeprefix("[").removesuffix("]\n")


def _editable_prompts(lang: str) -> Iterator[dict[str, str | None]]:
    portable = ("everyday", "assistant", "writing", "reasoning", "long")
    items = [item for item in read_prompts(builtin.prompt_sets()["en/single"]) if item.category in portable]
    for item in balanced(items, _STARTER_PROMPTS):
        prompt = f"{item.turns[0].message} Answer in {language_name(lang)}."
        yield {"id": item.id.replace("en-", f"{lang}-", 1), "category": item.category, "lang": lang, "prompt": prompt}
