"""The review page, in a browser of a phone's size."""

import json
import re

import pytest

from tests import scripted
from tests.conftest import cli, read, write
from tests.pages import SCRIPT, hostile_study
from tests.review.reviewing import (
    CLICK,
    give_name,
    open_page,
    page_path,
    pairs_on_page,
    people,
    reopen,
    run_study,
    save,
    start,
    take,
    vote,
    winners,
)

LONG = "\n\n".join(f"Paragraph {number} of a long answer." for number in range(40))


def in_sight(page, selector):
    """The texts of the matches that are on the screen, with nothing over them."""
    return page.locator(selector).evaluate_all("""all => all.filter(one => {
        const { x, y, width, height } = one.getBoundingClientRect();
        return one.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }).map(one => one.innerText.replace(/\\s+/g, " "))""")


def settled(page):
    page.wait_for_selector("body:not(.settling)")


def test_blind_votes_on_hostile_replies_reach_the_report(server, page):
    hostile_study(server)
    assert not re.search("m-good|m-poor|scripted reason", read(page_path()))
    start(page, "Siân <b>")
    shown_first = []
    for _ in range(24):
        shown_first.append(SCRIPT not in page.locator("#pair .answer .text").first.inner_text())
        page.keyboard.press("a" if shown_first[-1] else "b")
        page.keyboard.press("ArrowRight")
    assert 4 < sum(shown_first) < 20 and "Press Save" in page.inner_text("#finished")
    save(page)
    assert "24 votes, by Siân <b>" in take("votes.json")
    found = people()
    assert (found["pairs"][0]["wins"], found["agreement"]["with_ties"]) == (24, 1)
    assert found["pairs"][0]["corrected"]["mean"] == 1


def test_a_name_comes_first_and_votes_stay_with_their_person(server, page):
    study = run_study(server)
    open_page(page)
    page.keyboard.press("a")
    give_name(page, " ")
    assert "name first" in page.inner_text("#problem") and not page.locator("#A").count()
    give_name(page, "Ann")
    page.click("#go")
    vote(page, "A", "A")
    page.click("#person")
    page.click("#change-person")
    give_name(page, "ann")
    assert "Ann has reviewed here" in page.inner_text("#problem")
    give_name(page, "Bo")
    page.click("#go")
    vote(page, "B")
    assert winners(save(page)) == ["B"]
    page.click("#person")
    page.click("#correct-name")
    give_name(page, "Ann")
    assert "Ann has reviewed here" in page.inner_text("#problem")

    write("other.yaml", study | {"sets": {"single": {"prompts": "prompts.jsonl", "limit": 3}}})
    cli("run", "other.yaml")
    open_page(page, "other.yaml")
    give_name(page, "Cai")
    page.click("#go")
    assert page.inner_text("#count") == "Pair 1 of 3, 0 done"
    open_page(page)
    page.click("text=I am Ann")
    file = save(page)
    assert (file["reviewer"], winners(file)) == ("Ann", ["A", "A"])


def test_a_corrected_name_is_one_reviewer(server, page):
    run_study(server)
    start(page, "Sain")
    vote(page, "A", "B")
    save(page, "first.json")
    vote(page, "tie")
    page.click("#person")
    page.click("#correct-name")
    give_name(page, "Siân")
    assert save(page, "second.json")["reviewer"] == "Siân"
    assert "Sain, Siân hold the very same votes" in take("first.json", "second.json")
    assert [people()[key] for key in ("reviewers", "votes", "alpha")] == [1, 3, None]
    page.reload()
    assert page.locator(".known").all_inner_texts() == ["I am Siân"]


def test_a_reviewer_chooses_languages_and_may_not_judge(server, page):
    run_study(server, [{"id": f"q{n}", "prompt": f"Topic {n}?", "lang": ("cy", "hy")[n % 2]} for n in range(8)])
    open_page(page)
    give_name(page, "Ann")
    page.click("#go")
    assert "at least one language" in page.inner_text("#problem")
    page.click("text=Cymraeg")
    page.click("#go")
    vote(page, "A", "cannot_judge", "B", "cannot_judge")
    assert page.inner_text("#count") == "Pair 4 of 4, 4 done"
    welsh = [pair["id"] for pair in pairs_on_page() if pair["lang"] == "cy"]
    cast = sorted(save(page)["votes"], key=lambda vote: vote["time"])
    assert [vote["pair"] for vote in cast] == welsh
    assert "2 votes, 2 pairs marked 'cannot judge'" in take("votes.json")
    found = people()
    assert (found["votes"], found["cannot_judge"], found["pairs"][0]["ties"]) == (2, 2, 0)
    assert '"I cannot judge this" 2 times' in read("reports/study.md")


def test_a_conversation_says_what_is_judged_and_which_side_is_in_sight(server, page):
    server.arm = lambda model, messages: f"{len(model)} {LONG}" if len(messages) > 1 else "Hello."
    run_study(server, [{"id": "c", "turns": [f"Question {n}?" for n in range(14)]}], arms=("m-a", "m-bb"), judge=None)
    start(page)
    settled(page)
    assert "14 turns, with one vote" in in_sight(page, "#conversation")[0]
    assert in_sight(page, ".answer h3")[0] == "A and B gave the same answer Turn 1 of 14"
    for side in "AB":
        page.locator(".turn").nth(8).locator(f"[data-side={side}]").evaluate(
            "one => scrollBy(0, one.getBoundingClientRect().top + 300)"
        )
        assert in_sight(page, ".answer h3") == [f"Answer {side} Turn 9 of 14"]
    assert page.inner_text("#question") == "Which was better over all 14 turns?"


def test_instructions_show_once_and_no_vote_is_live_before_answer_b(server, page):
    server.arm = lambda model, messages: f"{len(model)} {LONG}"
    run_study(server, arms=("m-a", "m-bb"), judge=None, count=1)
    open_page(page)
    give_name(page, "Ann")
    assert "serves the user better" in page.inner_text("#instructions")
    page.click("#go")
    settled(page)
    assert page.locator(".prompt").bounding_box()["y"] < 80 and not in_sight(page, "#ballot button")
    page.keyboard.press("a")
    assert page.inner_text("#count").endswith("0 done") and page.evaluate("scrollY") > 0
    answer = page.locator("#pair [data-side=B]").bounding_box()
    assert page.locator("#A").bounding_box()["y"] > answer["y"] + answer["height"]


def test_it_reopens_where_they_stopped(server, page):
    run_study(server)
    start(page)
    page.click("#next")
    vote(page, "A")
    reopen(page)
    assert page.inner_text("#count") == "Pair 3 of 8, 1 done"
    for _ in range(6):
        page.keyboard.press("ArrowRight")
    page.click("#passed-over")
    assert page.inner_text("#count") == "Pair 1 of 8, 1 done"


def test_a_double_tap_counts_once_and_undo_cancels_a_vote_already_sent(server, page):
    run_study(server)
    start(page)
    page.dblclick("#A", delay=60)
    assert page.inner_text("#count") == "Pair 1 of 8, 1 done"
    page.dblclick("#next", delay=60)
    assert page.inner_text("#count") == "Pair 2 of 8, 1 done"
    page.click("#B")
    save(page, "first.json")
    page.click("#undo")
    assert page.inner_text("#count") == "Pair 2 of 8, 1 done"
    save(page, "second.json")
    take("second.json", "first.json")
    assert people()["votes"] == 1


def test_unsaved_votes_show(server, page):
    run_study(server)
    start(page)
    vote(page, "A", "B")
    assert page.inner_text("#save") == "Save (2 unsaved)"
    save(page)
    assert page.inner_text("#save") == "Save" and "Votes in it: 2" in page.inner_text("#message")
    page.click("#tie")
    assert (page.inner_text("#save"), page.inner_text("#message")) == ("Save (1 unsaved)", "")
    reopen(page)
    assert page.inner_text("#save") == "Save (1 unsaved)"


def test_notes_and_scores_are_kept_on_the_pair_meant(server, page):
    run_study(server)
    start(page)
    page.click("summary")
    page.fill("#note", "a bit <odd>")
    page.select_option("[name=A-task]", "2")
    page.click("#next")
    page.click("#A")
    page.click("summary")
    page.select_option("[name=B-fluency]", "4")
    first, second = save(page)["votes"]
    assert (first["winner"], first["note"], first["scores"]) == (None, "a bit <odd>", {"A": {"task": 2}})
    assert (second["winner"], second["scores"]) == ("A", {"B": {"fluency": 4}})
    page.click("#back")
    assert (page.input_value("#note"), page.input_value("[name=A-task]")) == ("a bit <odd>", "2")
    assert "1 vote, 1 pair with only scores or a note" in take("votes.json")
    found = people()
    assert (found["votes"], found["pairs"][0]["ties"], found["notes"][0]["note"]) == (1, 0, "a bit <odd>")
    assert sorted(score["mean"] for arm in found["scores"].values() for score in arm.values()) == [2, 4]


def test_a_file_from_the_page_has_true_counts_and_all_its_notes_and_can_be_withdrawn(server, page):
    server.arm = lambda model, messages: scripted.arm(model.replace("twin", "poor"), messages)
    run_study(server, arms=("m-good", "m-poor", "m-twin"), count=22)
    start(page)
    for number in range(22):
        page.keyboard.press("a")
        page.press("summary", "Enter")
        page.fill("#note", f"Remark {number}.")
        page.press("#next", "Enter")
    save(page)
    assert "22 votes from 1 reviewer." in take("votes.json")
    report = read("reports/study.md")
    assert "1 reviewer cast 22 blind votes" in report and all(report.count(f"Remark {n}.") == 1 for n in range(22))
    take("votes.json", how="--withdraw")
    assert people() is None


def test_without_scripts_it_says_what_to_do(server, browser):
    run_study(server, review_words={"cy": {"no_scripts": "Agorwch y ffeil mewn porwr."}})
    with browser.new_context(viewport={"width": 390, "height": 800}, java_script_enabled=False) as context:
        open_page(page := context.new_page())
        assert re.fullmatch(r"Agorwch y ffeil mewn porwr\.\s+.*open it in a web browser\.\s*", page.inner_text("body"))


@pytest.mark.parametrize(
    "fault",
    [
        "Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError'); }",
        "Object.defineProperty(window, 'localStorage', { get() { throw new DOMException('', 'SecurityError'); } })",
    ],
    ids=["full", "forbidden"],
)
def test_nothing_is_lost_when_storage_stops(server, page, fault):
    run_study(server)
    start(page)
    vote(page, "A")
    page.evaluate(f"() => {{ {fault} }}")
    vote(page, "B", "tie")
    assert "Press Save before you close" in page.inner_text("#message")
    closing = "!dispatchEvent(new Event('beforeunload', { cancelable: true }))"
    assert page.evaluate(closing)
    assert winners(save(page)) == ["A", "B", "tie"]
    assert not page.evaluate(closing)


def test_two_tabs_keep_each_others_votes(server, page):
    run_study(server)
    start(page)
    vote(page, "A")
    (other := page.context.new_page()).goto(page.url)
    other.click("text=I am Ann")
    other.click("#next")
    other.click("#tie")
    page.click("#B")
    reopen(page)
    assert winners(save(page)) == ["A", "B", "tie"]


def test_what_the_released_page_left_in_the_browser_is_kept(server, page):
    run_study(server)
    ids = [pair["id"] for pair in pairs_on_page()]

    def left(number, **fields):
        return {ids[number]: {"pair": ids[number], "scores": {}, "note": "", "time": CLICK + number, **fields}}

    votes = {":ann": left(0, winner="A") | left(1, note="Odd."), ":bo": left(0, winner="B"), ":": left(2, winner="tie")}
    open_page(page)
    page.evaluate(
        "left => localStorage.setItem('evalkit-review', left)", json.dumps({"reviewer": "Ann", "votes": votes})
    )
    reopen(page, "bo")
    assert winners(save(page)) == ["B"]
    reopen(page, "Ann")
    page.click("#claim")
    assert not page.locator("#claim").count()
    page.click("#go")
    assert (page.inner_text("#count"), page.input_value("#note")) == ("Pair 2 of 8, 2 done", "Odd.")
    assert winners(save(page)) == ["A", None, "tie"]


def test_the_study_supplies_the_words_after_its_run(server, page):
    server.arm = lambda model, messages: f"Python هي لغة **برمجة** سهلة التعلم {len(model)}"
    study = run_study(server, [{"prompt": "ما هي بايثون؟", "lang": "ar"}], arms=("m-a", "m-bb"), judge=None)
    store = read("results/store.jsonl")
    words = {"ar": {"start": "ابدأ", "answer": "الإجابة {side}"}, "cy": {"start": "Dechrau"}}
    write("study.yaml", study | {"review_words": words})
    cli("report", "study.yaml")
    open_page(page)
    page.select_option("#translation", "cy")
    assert (page.inner_text("#confirm"), page.evaluate("document.dir")) == ("Dechrau", "ltr")
    page.select_option("#translation", "ar")
    assert page.inner_text("h2") == "\u2066Who is reviewing?\u2069"
    give_name(page, "Ann")
    page.click("#go")
    assert (page.inner_text("#pair h3"), page.evaluate("document.dir")) == ("الإجابة A", "rtl")
    assert (page.get_attribute(".answer .text", "dir"), page.inner_text(".answer strong")) == ("rtl", "برمجة")
    assert read("results/store.jsonl") == store
