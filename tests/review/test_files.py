"""Importing, counting and withdrawing files of votes."""

import json
import shutil

import pytest

from evalkit.store import Store
from tests import scripted
from tests.conftest import ROOT, STORE, cli, cli_json, read, rows, write
from tests.pages import hostile_study
from tests.review.reviewing import CLICK, page_path, pairs_on_page, people, run_study, take, vote_file


def test_votes_outlive_renaming_and_changed_replies_are_refused_by_name(server):
    study = hostile_study(server)
    pairs = pairs_on_page()
    for reviewer, winners in (("Ann", "AB"), ("Bo", "AB")):
        votes = [
            {"pair": pair["id"], "prompt": pair["prompt"], "winner": winners[n % 2]} for n, pair in enumerate(pairs)
        ]
        write(f"{reviewer}.json", json.dumps({"format": "evalkit-votes-1", "reviewer": reviewer, "votes": votes}))
    cli("review", "study.yaml", "--import", "Ann.json", "Bo.json")
    write("study.yaml", study | {"arms": {"y": server.model("m-poor"), "x": server.model("m-good")}})
    found = cli_json("run", "study.yaml")["sets"]["single"]["people"]
    assert (found["reviewers"], found["votes"], found["alpha"]) == (2, 48, 1)

    write("prompts.jsonl", read("prompts.jsonl").replace("number 3?", "number three?"))
    cli("run", "study.yaml")
    assert "single/q3 have changed" in cli("review", "study.yaml", "--import", "Ann.json", status=2).stderr
    write("prompts.jsonl", read("prompts.jsonl").replace("number three?", "number 3?"))
    assert cli_json("run", "study.yaml")["sets"]["single"]["people"] == found


def test_a_vote_on_a_reply_that_two_arms_share_counts_once(server):
    server.arm = lambda model, messages: scripted.arm(model.replace("twin", "poor"), messages)
    run_study(server, arms=("m-good", "m-poor", "m-twin"), count=10)
    assert "10 votes, by Ann" in take(vote_file("ann.json", "Ann", pairs_on_page(), note="Stiff."))
    found = people()
    assert (found["votes"], found["agreement"]["n"], len(found["notes"])) == (10, 10, 10)
    assert [pair["wins"] + pair["losses"] for pair in found["pairs"]] == [10, 10]
    assert "m-poor or m-twin" in read("reports/study.md")


def test_a_file_imported_again_or_under_a_corrected_name_counts_once(server):
    run_study(server)
    take(vote_file("ann.json", "An", pairs := pairs_on_page()))
    store = read(STORE)
    take("ann.json", "ann.json")
    assert read(STORE) == store
    assert "8 votes from 1 reviewer." in take(vote_file("ann.json", "Ann", pairs))
    assert "16 votes from 2 reviewers." in take(vote_file("bo.json", "Bo", pairs, CLICK + 1))
    assert "8 votes from 1 reviewer." in take("ann.json", how="--withdraw")


def test_withdrawing_a_file_leaves_what_the_others_said(server):
    run_study(server)
    take(vote_file("first.json", "Ann", (pairs := pairs_on_page())[:3]))
    before = people()
    assert "never imported" in take(
        vote_file("second.json", "Ann", pairs, CLICK + 1, winner="B"), how="--withdraw", status=2
    )
    take("second.json")
    with_both, earlier_store = people(), read(STORE)
    take("second.json", how="--withdraw")
    write(STORE, read(STORE) + earlier_store)
    assert people() == before != with_both
    take("second.json")
    assert people() == with_both


def test_a_file_that_the_first_release_imported_can_be_withdrawn():
    shutil.copytree(ROOT / "tests/fixtures/version-1", "results")
    votes = [{key: vote[key] for key in vote.keys() - {"reviewer"}} for vote in Store(STORE).entries("vote").values()]
    write("old.json", json.dumps({"format": "evalkit-votes-1", "reviewer": "fixture", "votes": votes}))
    cli("review", "study", "--withdraw", "old.json")
    assert people("study") is None
    cli("review", "study", "--import", "old.json")
    assert (people("study")["votes"], people("study")["reviewers"]) == (8, 1)


def test_every_note_is_in_the_report_even_with_no_vote(server):
    run_study(server, count=60)
    take(vote_file("ann.json", "Ann", pairs_on_page(), winner=None, note="Stiff."))
    report = read("reports/study.md")
    assert report.count("Stiff.") == 60 and "40 more notes" in report and people()["pairs"] == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"reviewer"', '"mood": 1, "reviewer"', "unknown key 'mood'. A file of votes has only format, reviewer, votes"),
        ('"note"', '"nots"', "vote 1: take out the unknown key 'nots'. A vote has only pair,"),
        ('"A"', '"C"', "vote 1 (winner): must be 'A', 'B'"),
        ('"winner": "A", ', "", "vote 1: 'winner' is missing"),
        ("}]}", "", "cut short"),
        ("votes-1", "votes-9", "Upgrade evalkit"),
    ],
)
def test_a_bad_file_gets_a_message_that_helps(server, old, new, message):
    run_study(server, count=2)
    good = vote_file("good.json", "Ann", pairs_on_page())
    assert message in take(good, write("bad.json", read(good).replace(old, new)), status=2)
    assert people() is None


def test_the_page_itself_is_no_file_of_votes(server):
    run_study(server, count=2)
    assert "the review page itself holds no votes. Ask the reviewer to press Save" in take(page_path(), status=2)


@pytest.mark.parametrize(
    ("words", "message"), [({"strat": "Dechrau"}, "Did you mean 'start'?"), ({"answer": "Ateb"}, "'Answer {side}'")]
)
def test_a_mistake_in_the_words_is_named(server, words, message):
    write("study.yaml", run_study(server, count=2) | {"review_words": {"cy": words}})
    assert message in cli("review", "study.yaml", status=2).stderr


def test_votes_in_one_language_correct_the_judge_in_that_language_only(server):
    run_study(server, [{"id": f"q{n}", "prompt": f"Topic {n}?", "lang": ("en", "cy")[n % 2]} for n in range(60)])
    pairs = pairs_on_page()
    take(vote_file("ann.json", "Ann", [pair for pair in pairs if pair["lang"] == "cy"][:25]))
    assert people()["pairs"][0]["corrected_only_for"] == "cy" and "in Welsh only" in read("reports/study.md")
    take(vote_file("bo.json", "Bo", pairs[:50], CLICK + 1))
    assert people()["pairs"][0]["corrected_only_for"] is None


def test_all_kinds_of_vote_are_published_and_verify_and_withdrawn_ones_are_not(server):
    run_study(server, review_words={"cy": {"start": "Dechrau"}})
    pairs = pairs_on_page()
    take(
        vote_file("a.json", "Ann", pairs[:3]),
        vote_file("b.json", "Bo", pairs[2:4], CLICK + 1, winner="cannot_judge"),
        vote_file("c.json", "Cai", pairs[5:6], CLICK + 2, winner=None, note="Stiff."),
        vote_file("d.json", "Dai", pairs, CLICK + 3, note="Regretted."),
    )
    take("d.json", how="--withdraw")
    cli("publish", "study.yaml", "eval")
    cli("verify", "eval")
    assert sorted(str(row["winner"]) for row in rows("eval/votes.jsonl")) == [*"AAA", "None", *["cannot_judge"] * 2]
    assert not any(word in read("eval/store.jsonl") for word in ("Regretted", "Dai", "Cai", str(CLICK)))
    published = json.loads(read("eval/summary.json"))["sets"]["single"]["people"]
    assert published == people() and (published["votes"], published["cannot_judge"]) == (3, 2)
