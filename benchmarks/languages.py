"""The language check on languages that it must learn: python -m benchmarks.languages DATA

DATA/languages has samples.jsonl.gz, to learn from, and paragraphs.jsonl.gz, from another domain, to check.
"""

import gzip
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from evalkit.detectors.findings import Code
from evalkit.detectors.identifier import labels
from evalkit.detectors.language import check_language
from evalkit.detectors.lessons import Lesson
from evalkit.language.codes import language_code
from evalkit.language.languages import CONFUSED

LARGE = "eng fra spa por rus arb hin zho ind swh".split()
# The larger languages that are related to a variety, or dominant where it is spoken.
NEIGHBOURS = {
    **dict.fromkeys("acm acq aeb ajp apc ars ary arz".split(), "arb"),
    "awa": "hin", "azb": "pes", "hne": "hin", "kam": "swh", "kas": "urd hin", "kon": "lin", "lim": "nld deu",
    "lmo": "ita", "mni": "ben", "pag": "tgl", "scn": "ita", "snd": "urd", "srd": "ita", "szl": "pol", "tum": "swh",
    "ast": "spa glg por", "ayr": "spa quy", "ban": "ind jav", "bem": "swh sna", "bho": "hin npi", "bjn": "ind zsm",
    "bod": "zho", "bug": "ind", "ceb": "tgl", "cjk": "por swh", "crh": "tur", "dzo": "bod", "ewe": "yor",
    "fon": "yor", "fur": "ita", "fuv": "hau", "ilo": "tgl", "kea": "por", "kmb": "por swh", "knc": "hau",
    "lua": "swh lin", "mag": "hin npi", "mai": "hin npi", "min": "ind zsm", "nya": "swh sna", "pap": "spa nld",
    "run": "kin swh", "sag": "lin", "shn": "mya tha", "ssw": "zul xho", "sun": "ind jav", "tir": "amh",
    "tsn": "sot nso", "tso": "zul", "umb": "por", "war": "tgl", "yue": "zho",
}  # fmt: skip


def read(path):
    texts = defaultdict(list)
    with gzip.open(path) as file:
        for row in map(json.loads, file):
            texts[row["lang"]].append(row["text"])
    return texts


def measure(title, lessons, paragraphs):
    by_name = {variety[:3]: texts for variety, texts in paragraphs.items() if variety != "arb_Latn"}
    hits, totals = defaultdict(Counter), Counter()
    for variety, lesson in lessons.items():
        related = NEIGHBOURS.get(variety[:3], "").split()
        trials = [("false alarms", variety, paragraphs[variety])]
        trials += [("related missed", f"{name} for {variety}", by_name[name]) for name in related]
        trials += [("others missed", f"{name} for {variety}", by_name[name]) for name in LARGE if name not in related]
        for kind, name, texts in trials:
            for text in texts:
                found = check_language(text, Code(text), lesson.lang, lesson)
                totals[kind] += 1
                hits[kind][name] += bool(found.finding) == (kind == "false alarms")
                if kind == "related missed":
                    totals["related passed as right"] += 1
                    hits["related passed as right"][name] += found.found == lesson.lang
                if kind == "false alarms":
                    totals["own text unchecked"] += 1
                    hits["own text unchecked"][name] += found.found == "unchecked"
    print(f"{title}: {len(lessons)} varieties")
    for kind, total in totals.items():
        worst = ", ".join(f"{name} {count}" for name, count in hits[kind].most_common(6) if count)
        print(f"  {kind}: {hits[kind].total() / total:.2%} of {total} ({worst})")


def main(data):
    samples, paragraphs = (read(data / "languages" / f"{name}.jsonl.gz") for name in ("samples", "paragraphs"))
    codes = {variety: language_code(variety) for variety in paragraphs}
    lacking = {variety: code for variety, code in codes.items() if not labels(code)}
    taught = {variety: (code, tuple(samples[variety])) for variety, code in lacking.items() if variety in samples}
    measure("From samples", {v: Lesson(code, texts) for v, (code, texts) in taught.items()}, paragraphs)
    short = {v: Lesson(code, (texts[0][:2500],)) for v, (code, texts) in taught.items()}
    measure("From 2,500 characters", short, paragraphs)
    foreign = (*samples["eng_Latn"], *samples["spa_Latn"], *samples["ind_Latn"])
    mixed = {v: Lesson(code, prompts=texts + foreign) for v, (code, texts) in taught.items()}
    measure("From prompts, most of them in other languages", mixed, paragraphs)
    # These have no sample, and played no part in choosing the settings. The paragraphs are parallel translations.
    unsampled = {v: code for v, code in codes.items() if v not in samples and (v in lacking or code in CONFUSED)}
    rest = {v: Lesson(code, references=tuple(paragraphs[v][:8])) for v, code in unsampled.items()}
    measure("From 8 other paragraphs", rest, {variety: texts[8:] for variety, texts in paragraphs.items()})
    confused = {v: Lesson(code, tuple(samples[v])) for v, code in codes.items() if code in CONFUSED and v in samples}
    measure("Labelled but confused, from samples", confused, paragraphs)
    measure("With no text", {variety: Lesson(code) for variety, code in lacking.items()}, paragraphs)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
