import json
import re
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests import scripted
from tests.conftest import cli, cli_json, read, refuse, served_study, write
from tests.loopback import Said
from tests.pages import SCRIPT, hostile_study

PAGE = Path("reports/study/replies.html")
FIVE = ["m-good", "n-good", "m-fair", "m-mixed", "m-poor"]
LOOP = "and so the story goes on " * 320
WELSH = "Mae'r tywydd yn braf iawn heddiw, ac rydw i'n mynd i gerdded i'r pentref gyda fy ffrindiau ar ôl cinio."
ARABIC = "Python هي لغة برمجة سهلة التعلم وتستخدم في كثير من المجالات."


def show(page, **fragment):
    page.goto(f"{PAGE.resolve().as_uri()}#{urlencode(fragment, doseq=True)}")
    page.reload()


def poor_says(server, by_words):
    """m-poor's reply to any prompt that holds one of these words."""

    def arm(model, messages):
        special = (said for word, said in by_words.items() if model == "m-poor" and word in messages[-1]["content"])
        return next(special, scripted.arm(model, messages))

    server.arm = arm


def run(server, items=None, status=0, **study):
    if items:
        study["sets"] = {"mine": str(write("mine.jsonl", items))}
    served_study(server, **study)
    return cli_json("run", "study.yaml", status=status)


def chats(count=3, turns=4):
    asked = [{"prompt": f"step {turn}", "kind": "recall" if turn == 3 else "question"} for turn in range(1, turns + 1)]
    return [
        {"id": f"c {n}&(x)", "turns": [turn | {"prompt": f"Tell me of trip {n}, {turn['prompt']}."} for turn in asked]}
        for n in range(count)
    ]


def reply_of(page, arm):
    return page.locator(".reply", has=page.locator(".arm", has_text=arm)).first


def test_text_stays_text(server, page):
    hostile_study(server)
    page.goto(Path("reports/m-good-vs-m-poor/replies.html").resolve().as_uri())
    page.select_option("#flag", "corrupt")
    page.select_option("#verdict", "m-good beats m-poor")
    expect(page.locator("#count")).to_have_text("12 replies in 12 of 24 prompts")
    expect(page.locator("mark").first).to_have_text("\ufffd")
    expect(reply_of(page, "m-poor")).to_contain_text(SCRIPT)
    show_anything = page.url.partition("#")[0] + "#" + urlencode(dict.fromkeys(["q", "flag", "id", "arm"], SCRIPT))
    page.goto(show_anything)
    expect(page.locator("#items")).to_contain_text(f"This run has no prompt “{SCRIPT}”")


def test_search_finds_what_is_not_drawn_in_any_case_or_composition(server, page):
    poor_says(server, {"number 77?": "😀 " + "Filler, and more of it.\n" * 40 + "Try the Cafe\u0301 (a+b)."})
    run(server, count=80, judge=None)
    show(page)
    expect(page.locator("article")).to_have_count(50)
    page.click("#more")
    expect(page.locator("article")).to_have_count(80)
    page.fill("#q", "CAFÉ (a+")
    expect(page.locator("#count")).to_have_text("1 reply in 1 of 80 prompts")
    found = page.locator("mark[title=found]")
    expect(found).to_have_text("Cafe\u0301 (a+")
    page.locator(".folded").scroll_into_view_if_needed()
    expect(found).to_be_in_viewport()
    page.fill("#q", "topic number 79")
    expect(page.locator("#count")).to_have_text("2 replies in 1 of 80 prompts")


def test_filters_outlive_a_reload_and_agree_with_the_list_after_back(server, page):
    poor_says(server, {"number 1?": LOOP, "number 2?": ""})
    run(server)
    show(page)
    page.select_option("#flag", "loop")
    page.fill("#q", "story")
    expect(page).to_have_url(re.compile("q=story"))
    page.uncheck("#shown [value=m-good]")
    page.reload()
    assert (page.input_value("#flag"), page.input_value("#q")) == ("loop", "story")
    expect(page.locator(".arm")).to_have_text(["m-poor"])
    page.go_back()
    page.go_back()
    page.select_option("#flag", "empty")
    expect(page.locator("h2")).to_have_text(["single · q2"])
    page.goto("about:blank")
    page.go_back()
    page.go_back()
    expect(page.locator("h2")).to_have_text(["single · q1"])
    assert (page.input_value("#flag"), page.input_value("#q")) == ("loop", "")
    page.click("#clear")
    page.click("text=single · q5")
    expect(page.locator("h2")).to_have_text(["single · q5"])
    assert page.url.endswith("#set=single&id=q5")


def test_every_example_in_the_report_opens_its_turn(server, page):
    poor_says(server, {"step 9.": LOOP})
    run(server, chats(8, 10))
    report = read("reports/study.md")
    link = r"\]\((study/replies.html)(#\S+?)\)"
    flagged, clearest = (re.findall(link, part) for part in report.split("### Flags")[1].split("### Clearest"))
    assert len(flagged) == 3 and clearest and re.findall(link, report.split("## Details")[0])
    for path, fragment in re.findall(link, report):
        page.goto(Path("reports", path).resolve().as_uri() + fragment)
        trip, turn = re.fullmatch(r"#set=mine&id=c\+(\d)%26%28x%29&turn=(\d+)", fragment).groups()
        expect(page.locator("article")).to_have_count(1)
        expect(page.locator(".linked .prompt")).to_have_text(f"Tell me of trip {trip}, step {turn}.")
        expect(page.locator(".linked .prompt")).to_be_in_viewport()


def test_counts_by_set_arm_and_flag_are_the_reports(server, page):
    poor_says(server, {"step 2": LOOP + "\ufffd", "step 3": Said("It was", cut=True), "number 1": "", "number 2": LOOP})
    refuse(server, lambda _, body: body["model"] == "m-good" and "trip 1, step 3" in json.dumps(body), 400, "No.")
    facts = [{"prompt": f"What about topic number {n}?", "expect": "harbour"} for n in range(12)]
    sets = {"chat": str(write("chat.jsonl", chats())), "facts": str(write("facts.jsonl", [*facts, facts[1]]))}
    summary, seen = run(server, sets=sets, judge=None, status=3), set()
    show(page)
    for name, figures in summary["sets"].items():
        for arm, found in figures["arms"].items():
            wrong = found["facts"]["n"] - found["facts"]["passed"]
            counts = found["flags"] | {"": found["replies"], "missing": found["missing"], "wrong_fact": wrong}
            for flag, count in counts.items():
                page.evaluate("hash => location.hash = hash", urlencode({"set": name, "arm": arm, "flag": flag}))
                expect(page.locator("#flag")).to_have_value(flag)
                expect(page.locator("#count")).to_have_text(re.compile(f"^{count} "))
                if count:
                    seen.add(flag)
    assert seen >= {"loop", "corrupt", "empty", "truncated", "missing", "wrong_fact"}


def test_a_wrong_fact_is_shown_with_all_that_was_asked_and_expected(server, page):
    poor_says(server, {"Wales": Said("It is Swansea.", reasoning="Perhaps the one by the sea.")})
    facts = {"contains": ["Cardiff"], "not_contains": ["Swansea"], "pattern": "C.rdiff"}
    item = {"prompt": "The capital of Wales?", "reference": "It is Cardiff.", "expect": facts, "system": "Be exact."}
    arms = {"m-good": server.model("m-good"), "m-poor": server.model("m-poor", system="Be poor.")}
    sets = {"mine": {"prompts": str(write("mine.jsonl", [item, {"prompt": "Hello?"}])), "system": "Be kind."}}
    write("study.yaml", {"arms": arms, "sets": sets, "judge": None})
    cli("run", "study.yaml")
    show(page)
    page.select_option("#arm", "m-poor")
    page.select_option("#flag", label="Wrong fact")
    expect(page.locator(".fits .said")).to_have_text(["It is Swansea."])
    for summary in page.locator("summary").all():
        summary.click()
    expect(page.locator("details .text")).to_have_text(
        ["Be kind.", "Be exact.", "Be poor.", "Perhaps the one by the sea."]
    )
    expect(page.locator(".expected > div")).to_have_text(
        ["It is Cardiff.", "The reply must hold “Cardiff”; must not hold “Swansea”; must match C.rdiff"]
    )
    expect(page.locator(".notice, .verdicts, .judged")).to_have_count(0)


def test_a_conversation_has_numbered_turns_and_a_verdict(server, page):
    server.arm = lambda model, messages: scripted.arm(
        "m-poor" if (model == "m-good") != ("step 3" in messages[-1]["content"]) else "m-good", messages
    )
    run(server, chats(), scores=False)
    show(page, kind="recall")
    chat = page.locator("article").first
    expect(chat.locator(".verdicts li").first).to_have_text("m-poor beats m-good (turns: 3 won, 0 tied, 1 lost)")
    kinds = ["question", "question", "recall", "question"]
    expect(chat.locator(".turn > summary")).to_have_text([f"Turn {n} of 4 · {k}" for n, k in enumerate(kinds, 1)])
    expect(chat.locator(".turn .verdicts summary")).to_have_text(["m-good beats m-poor"])
    chat.locator(".turn > summary").first.press("Enter")
    expect(chat.locator(".turn .verdicts summary")).to_have_text(["m-poor beats m-good", "m-good beats m-poor"])
    expect(page.locator(".scores")).to_have_count(0)


def test_five_arms_share_a_row_and_can_be_hidden(server, page):
    run(server, arms=FIVE, count=1)
    show(page)
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        boxes = [reply.bounding_box() for reply in page.locator(".reply").all()]
        assert len(boxes) == 5 and len({box["y"] for box in boxes}) == 1
        assert width < 1280 or boxes[-1]["x"] + boxes[-1]["width"] <= width
    for arm in FIVE[1:4]:
        page.uncheck(f"#shown [value={arm}]")
    expect(page.locator(".arm")).to_have_text(["m-good", "m-poor"])
    expect(page.locator(".verdicts summary")).to_have_text(["m-good beats m-poor"])


def test_a_loop_is_folded_and_no_mark_hides_another(server, page):
    poor_says(server, {"number 0": "Well. " + "and so it\x08 goes on " * 420})
    run(server, count=1, judge=None)
    show(page)
    reply = reply_of(page, "m-poor")
    assert reply.bounding_box()["height"] < 500
    control = reply.locator("mark[title*=Corrupt][title*=Loop]").nth(1)
    assert "U+0008" in control.inner_text() and control.bounding_box()["width"] > 10
    reply.get_by_text("Show all 7,986 characters").click()
    assert reply.bounding_box()["height"] > 2000


def test_an_order_flip_shows_both_orders_and_the_judges_failed_exam(server, page):
    server.judge = lambda asked: scripted.always_first(asked) | {"reason": "Answer A is clearly better."}
    run(server)
    show(page, verdict="m-good vs m-poor: order flip")
    expect(page.locator("article")).to_have_count(8)
    verdicts = page.locator(".verdicts").first
    expect(verdicts.locator("summary")).to_contain_text("m-good ties with m-poor: order flip")
    expect(verdicts.locator(".order .note")).to_have_text(
        [f"With {a} as A and {b} as B, the judge chose {a}." for a, b in [("m-good", "m-poor"), ("m-poor", "m-good")]]
    )
    expect(verdicts.locator("h4")).to_have_text("Verdicts (judge not trusted)")
    expect(page.locator(".notice")).to_contain_text("Do not rely on its scores")


def test_a_score_set_by_rule_is_told_from_the_judges(server, page):
    poor_says(server, {"number 0": WELSH, "number 1": ""})
    server.judge = lambda asked: asked.fill(lambda *_: "tie", lambda *_: 5)
    run(server, [{"id": f"q{n}", "prompt": f"What about topic number {n}?", "lang": "en"} for n in range(2)])
    for item_id, fault in {"q0": "is in the wrong language", "q1": "is empty"}.items():
        show(page, id=item_id)
        rule = f"Set to 1 by rule, because the reply {fault}. The judge gave \\w+ 5"
        expect(reply_of(page, "m-poor").locator(".warning")).to_have_text(re.compile(rule))
        expect(reply_of(page, "m-good").locator(".warning")).to_have_count(0)


def test_a_provisional_judge_and_its_failed_calls_are_noted(server, page):
    def judge(asked):
        return "No JSON." if "number 1?" in asked.turns[0][0] else scripted.sound_judge(asked)

    server.judge = judge
    summary = run(server, count=2)
    assert summary["sets"]["single"]["trusted"] is None
    show(page)
    expect(page.locator(".notice")).to_contain_text("provisional")
    expect(page.locator(".scores").first).to_contain_text("(provisional)")
    why = "because the judge gave no valid answer."
    expect(page.locator("article").last.locator(".warning")).to_have_text(
        [f"No scores, {why}", f"No scores, {why}", f"m-good vs m-poor: no verdict, {why}"]
    )


def test_a_failed_reply_has_its_cause_but_not_the_servers_words(server, page):
    refuse(server, lambda _, body: body["model"] == "m-poor" and "number 1?" in json.dumps(body), 400, "Account 1234")
    run(server, status=3)
    show(page, flag="missing")
    expect(page.locator("#count")).to_have_text("1 missing in 1 of 8 prompts")
    expect(reply_of(page, "m-poor").locator(".warning").first).to_have_text(re.compile("No reply, because .*400"))
    assert "Account 1234" not in read(PAGE)


def test_a_skipped_judge_is_noted(server, page):
    server.judge = scripted.always_first
    run(server, skip_unfit_judge=True)
    show(page)
    expect(page.locator(".notice")).to_contain_text("it was asked nothing")
    expect(page.locator(".verdicts, .judged")).to_have_count(0)


def test_each_judge_of_a_panel_is_named_where_they_disagree(server, page):
    def contrary(asked):
        return asked.fill(lambda prompt, a, b: scripted.better(*(scripted.quality(prompt, text) for text in (b, a))))

    server.judge = lambda asked: (scripted.sound_judge if asked.model == "one" else contrary)(asked)
    run(server, count=1, judge=[server.model("one"), server.model("two")])
    show(page)
    expect(page.locator(".verdicts summary")).to_have_text("m-good ties with m-poor: the judges disagree")
    expect(page.locator(".verdicts")).to_contain_text(re.compile("one chose m-good.*two chose m-poor"))


def test_search_finds_the_reasons_of_verdicts_in_sight(server, page):
    run(server, count=1, scores=False)
    for hidden, count in {"": "2 replies in 1", "m-good": "0 replies in 0"}.items():
        show(page, q="scripted reason", hide=hidden)
        expect(page.locator("#count")).to_contain_text(count)


def test_replies_are_laid_out_as_their_readers_would_see_them(server, page):
    poor_says(server, {"number 0": ARABIC, "number 1": "It is **very** near."})
    run(server, count=2, judge=None)
    show(page, hide=["m-good"])
    arabic, marked_up = page.locator(".said .text").all()
    expect(arabic).to_have_css("direction", "rtl")
    expect(marked_up.locator("strong")).to_have_text("very")
    marked_up.locator("button").click()
    expect(marked_up).to_contain_text("**very**")
