"""Local judges on LLMBar's shortest pairs: python -m benchmarks.judges DATA PAIRS MODEL..."""

import sys
from pathlib import Path

from benchmarks.common import read_jsonl, run_study, work_in_scratch_folder, write_jsonl
from evalkit.stats.intervals import bounded_mean


def main(data, count, judges):
    rows = sorted(
        read_jsonl(data / "votes/llmbar.jsonl"), key=lambda row: len(row["prompt"] + row["output_1"] + row["output_2"])
    )[:count]
    for arm, side in (("right", lambda row: row["gold"]), ("wrong", lambda row: 3 - row["gold"])):
        write_jsonl(f"{arm}.jsonl", ({"id": row["id"], "text": row[f"output_{side(row)}"]} for row in rows))
    for row in rows:
        row["category"] = "natural" if row["id"].startswith("Natural/") else "adversarial"
    prompts = write_jsonl("prompts.jsonl", ({key: row[key] for key in ("id", "prompt", "category")} for row in rows))
    # The built-in question, with a criterion that applies to no prompt, so that only pairs are judged.
    Path("pairs.yaml").write_text(
        Path(__file__).parent.parent.joinpath("rubrics/single.yaml").read_text("utf-8").partition("criteria:")[0]
        + "criteria: {unused: {question: x, from_turn: 2, levels: {1: a, 2: b, 3: c, 4: d, 5: e}}}"
    )
    for name in rows[0]["verdicts"]:
        for category in ("natural", "adversarial"):
            right = [row["verdicts"][name].count(str(row["gold"])) / 2 for row in rows if row["category"] == category]
            print(f"{name}, as recorded by LLMBar, {category}: {bounded_mean(right)}")
    for judge in judges:
        arms = {arm: f"file:{arm}.jsonl" for arm in ("right", "wrong")}
        measured, _ = run_study(
            {"arms": arms, "judge": judge, "sets": {"set": {"prompts": prompts, "rubric": "pairs.yaml"}}}
        )
        pair, checked = measured.json["sets"]["set"]["pairs"][0], measured.json["judge"]
        print(
            f"{judge}: controls {checked['overall']['passed']}/{checked['overall']['n']}, trusted {checked['trusted']}; {measured}"
        )
        for category, own in pair["by_category"].items():
            print(
                "  {}: right, tied, wrong {wins}, {ties}, {losses}; {win_rate:.1%} ({low:.1%} to {high:.1%})".format(
                    category, **own
                )
            )


if __name__ == "__main__":
    data = Path(sys.argv[1]).resolve()
    with work_in_scratch_folder():
        main(data, int(sys.argv[2]), sys.argv[3:])
