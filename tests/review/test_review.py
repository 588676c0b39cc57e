import json
import re
from pathlib import Path

from tests.conftest import cli, cli_json, read, write
from tests.pages import SCRIPT, hostile_study


def test_a_reviewer_votes_reloads_saves_and_is_imported(server, page):
    hostile_study(server)
    path = Path(cli("review", "study.yaml").stdout.strip())
    assert not re.search("m-good|m-poor|scripted reason", read(path))
    page.goto(path.resolve().as_uri())
    shown_first = []
    for number in range(24):
        if number == 5:
            page.reload()
            assert page.inner_text("#count") == "Pair 6 of 24, 5 done"
            page.click("summary")
            for side in "AB":
                page.select_option(f"[name={side}-task]", "4")
            page.fill("#note", "a bit <odd>")
            page.click("summary")
        shown_first.append(SCRIPT not in page.locator("#pair .answer .text").first.inner_text())
        choice = "A" if shown_first[-1] else "B"
        page.keyboard.press(choice.lower()) if number % 2 else page.click(f"#{choice}")
    assert 4 < sum(shown_first) < 20
    page.click("#save")
    assert "name" in page.inner_text("#message")
    page.fill("#reviewer", "Siân")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as("votes.json")

    cli("review", "study.yaml", "--import", "votes.json")
    store = read("results/store.jsonl")
    cli("review", "study.yaml", "--import", "votes.json", "votes.json")
    assert read("results/store.jsonl") == store
    people = cli_json("run", "study.yaml")["sets"]["single"]["people"]
    assert (people["pairs"][0]["wins"], people["agreement"]["with_ties"], people["pairs"][0]["corrected"]["mean"]) == (
        24,
        1,
        1,
    )
    assert (people["scores"]["m-poor"]["task"]["mean"], people["notes"][0]["note"]) == (4, "a bit <odd>")


def test_votes_outlive_renaming_and_changed_replies_are_refused_by_name(server):
    study = hostile_study(server)
    pairs = json.loads(
        re.search(r'application/json">(.*)</script>', read(cli("review", "study.yaml").stdout.strip()))[1]
    )["pairs"]
    for reviewer, winners in (("Ann", "AB"), ("Bo", "AB")):
        votes = [
            {"pair": pair["id"], "prompt": pair["prompt"], "winner": winners[n % 2]} for n, pair in enumerate(pairs)
        ]
        write(f"{reviewer}.json", json.dumps({"format": "evalkit-votes-1", "reviewer": reviewer, "votes": votes}))
    cli("review", "study.yaml", "--import", "Ann.json", "Bo.json")
    write("study.yaml", study | {"arms": {"y": server.model("m-poor"), "x": server.model("m-good")}})
    people = cli_json("run", "study.yaml")["sets"]["single"]["people"]
    assert (people["reviewers"], people["votes"], people["alpha"]) == (2, 48, 1)

    write("prompts.jsonl", read("prompts.jsonl").replace("number 3?", "number three?"))
    cli("run", "study.yaml")
    assert "single/q3 have changed" in cli("review", "study.yaml", "--import", "Ann.json", status=2).stderr
    write("prompts.jsonl", read("prompts.jsonl").replace("number three?", "number 3?"))
    assert cli_json("run", "study.yaml")["sets"]["single"]["people"] == people
