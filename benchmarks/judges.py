"""Local judges' exams, beside their accuracy on LLMBar's shortest pairs: python -m benchmarks.judges DATA PAIRS MODEL..."""

import sys
from pathlib import Path

from benchmarks.common import read_jsonl, run_study, work_in_scratch_folder, write_jsonl
from evalkit.stats.intervals import bounded_mean
from evalkit.study import builtin
from evalkit.study.prompts import read_prompts

LANGUAGES = ("en", "cy", "hy", "ne")


def shortest_pairs(data, count):
    rows = read_jsonl(data / "votes/llmbar.jsonl")
    return sorted(rows, key=lambda row: len(row["prompt"] + row["output_1"] + row["output_2"]))[:count]


def llmbar(data, count):
    rows = shortest_pairs(data, count)
    for arm, side in (("right", lambda row: row["gold"]), ("wrong", lambda row: 3 - row["gold"])):
        write_jsonl(f"{arm}.jsonl", ({"id": row["id"], "text": row[f"output_{side(row)}"]} for row in rows))
    for row in rows:
        row["category"] = "natural" if row["id"].startswith("Natural/") else "adversarial"
    for name in rows[0]["verdicts"]:
        for category in ("natural", "adversarial"):
            right = [row["verdicts"][name].count(str(row["gold"])) / 2 for row in rows if row["category"] == category]
            print(f"{name}, as recorded by LLMBar, {category}: {bounded_mean(right)}")
    prompts = write_jsonl("prompts.jsonl", ({key: row[key] for key in ("id", "prompt", "category")} for row in rows))
    return {"prompts": prompts, "lang": "en", "arms": ["right", "wrong"]}


def main(data, count, judges):
    sets = {"llmbar": llmbar(data, count)}
    arms = {arm: f"file:{arm}.jsonl" for arm in ("right", "wrong")}
    # A set with one arm has no pairs, so it brings only an exam.
    for lang in LANGUAGES:
        items = [item for item in read_prompts(builtin.prompt_sets()[f"{lang}/single"]) if item.turns[0].lang == lang]
        arms[lang] = "file:" + write_jsonl(f"{lang}.jsonl", ({"id": item.id, "text": "-"} for item in items))
        sets[lang] = {"prompts": f"{lang}/single", "lang": lang, "only_lang": True, "arms": [lang]}
    for judge in judges:
        measured, _ = run_study(
            {"arms": arms, "judge": {"model": judge, "dtype": "bfloat16"}, "sets": sets, "scores": False}
        )
        exam = measured.json["judge"]
        print(f"{judge}: {measured}")
        for lang, grade in exam["languages"].items():
            print("  {}: {passed} of {n}; {}".format(lang, grade, **exam["controls_by_lang"][lang]))
        print("  " + ", ".join("{} {passed}/{n}".format(kind, **found) for kind, found in exam["controls"].items()))
        for category, found in measured.json["sets"]["llmbar"]["pairs"][0]["by_category"].items():
            print("  {}: {win_rate:.1%} ({low:.1%} to {high:.1%}), n={n}".format(category, **found))


if __name__ == "__main__":
    data = Path(sys.argv[1]).resolve()
    with work_in_scratch_folder():
        main(data, int(sys.argv[2]), sys.argv[3:])
