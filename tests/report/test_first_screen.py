import random
import re
from xml.etree import ElementTree

import pytest
import yaml
from scipy.stats import fisher_exact

import evalkit
from evalkit.render.markdown import words_in_sight
from evalkit.render.numbers import number
from evalkit.stats.pairs import fisher_test
from tests.conftest import cli, read, served_study, write
from tests.report import planted

METHOD_WORDS = r"Holm|Bradley|nats|chrF|\bp [=<]|evalkit:\d|interval|bits per"


def in_sight(markdown):
    return re.sub(r"<details>.*?</details>|<!--.*?-->", "", markdown, flags=re.S)


@pytest.mark.parametrize(
    ("study", "said"),
    [
        (planted.clear_win, ["v4 is better than v3: it won 32, tied 4 and lost 4", "passed its exam", "Choose v4."]),
        (planted.near_tie, ["v4 shows no detectable difference from v3", "Claim no win"]),
        (
            planted.small_sweep,
            ["v4 leads v3 (won 7, tied 1, lost 0), rival (7–1–0)", "not yet proven", "Run one new study"],
        ),
        (planted.unfit_judge, ["The judge failed its exam in Welsh", "try a stronger judge"]),
        (planted.forgotten_english, ["v4 is better than stock", "But in English, v4 is worse", "20 of its 20"]),
    ],
)
def test_the_first_screen_says_what_happened_everywhere(server, study, said):
    results = study(server)
    report = in_sight(read(results.report))
    evalkit.card(results, "README.md")
    for screen in (report, repr(results), results._repr_markdown_()):
        assert all(words in screen.replace("\\", "") for words in said)
    assert said[0] in read("README.md")
    assert words_in_sight(report) < 300 and not re.search(METHOD_WORDS, report + in_sight(read("README.md")))
    assert results.figures.name in "".join(
        ElementTree.parse(results.report.with_suffix("") / "overview.svg").getroot().itertext()
    )


def test_a_design_that_cannot_prove_anything_is_named_before_the_run(server):
    arms = [f"{name}-good" for name in "abcdef"]
    served_study(server, arms, count=8)
    assert "15 pairs on 8 prompts, even a clean sweep" in cli("run", "study.yaml", "--dry-run").stderr
    served_study(server, arms, count=8, pairs=[arms[:2]])
    assert "too small" not in cli("run", "study.yaml", "--dry-run").stderr


def chatting(switches, seed, looping=0.0):
    def reply(messages):
        turn, chance = planted.TURNS[messages[-1]["content"]], random.Random(f"{seed}{messages[-1]}")
        if chance.random() < looping:
            return "ac mae " * 40
        return chance.choice(planted.ENGLISH if turn.lang == "en" and switches else planted.WELSH).reference

    return reply


def chat_study(server, arms, name="chat"):
    server.arm = lambda model, messages: arms[model](messages)
    sets = {"chat": {"prompts": "cy/chat", "limit": 8}}
    return evalkit.run({"name": name, "arms": {arm: server.model(arm) for arm in arms}, "sets": sets})


def test_a_difference_in_one_kind_of_turn_stands_out_among_noise(server):
    arms = {"v4": chatting(True, 1), "rival": chatting(False, 2), "stock": chatting(True, 3, 0.3)}
    results = chat_study(server, arms)
    said = "in the “switch to English” turns, rival is worse than v4: 8 of its 8 replies are in the wrong language"
    assert f"{said}, against 0 of v4's. Asked “" in in_sight(read(results.report))
    assert "| switch to English |" in read(results.report) and "| All |" in read(results.report)


def test_nothing_stands_out_between_equal_arms(server):
    found = 0
    for run in range(12):
        arms = {f"m{run}-{n}": chatting(True, (run, n), 0.25) for n in range(3)}
        found += bool(chat_study(server, arms).figures.stands_out)
    assert found == 0


@pytest.mark.parametrize(("ours", "theirs", "n"), [(8, 0, 8), (3, 9, 12), (5, 5, 20), (400, 340, 5000)])
def test_fishers_test_is_scipys(ours, theirs, n):
    assert fisher_test(ours, theirs, n) == pytest.approx(fisher_exact([[ours, n - ours], [theirs, n - theirs]]).pvalue)


def test_what_rounds_to_zero_has_no_sign():
    assert [number(value, "+.0%") for value in (-0.001, 0.001, -0.01)] == ["0%", "0%", "−1%"]


def test_a_card_is_short_and_from_its_own_side(server):
    arms = {
        name: server.model(f"{name}-{level}") for name, level in [("stock", "poor"), ("rival", "fair"), ("v4", "good")]
    }
    arms["v4"] |= {"system": "Ateb yn Gymraeg."}
    sets = {name: {"prompts": f"{name}/single", "limit": 24} for name in ("cy", "hy", "ne", "en")}
    cli("run", write("study.yaml", {"arms": arms, "judge": server.model("judge"), "sets": sets}))
    cli(
        "card",
        "study.yaml",
        write("README.md", "# Mine\n\n## Gwerthuso\n\n<!-- evalkit:start -->\n<!-- evalkit:end -->\n"),
        "--arm",
        "v4",
    )
    card = read("README.md").partition("## Gwerthuso")[2]
    assert words_in_sight(card) <= 500 and not re.search(r"^#", card, re.M)
    assert all(
        words in in_sight(card) for words in ("openai:rival-fair", "“Ateb yn Gymraeg.”", "Known limitations of v4")
    )
    assert "v4 vs stock" in card and "stock vs v4" not in card and "up to 1,024 tokens" in card


def test_studies_share_a_card_under_the_authors_heading(server):
    for name in ("first", "second"):
        served_study(server, judge=None, name=name)
        cli("run", "study.yaml")
    write("README.md", "# Mine\n```\n# Evaluation code\n```\n\n## Evaluation\n\n## Licence\n")
    cli("card", "first", "README.md")
    cli("card", "second", "README.md")
    card = read("README.md")
    assert (
        card.index("**first.**") < card.index("**second.**") < card.index("## Licence") and card.count("## Eval") == 1
    )
    results = yaml.safe_load(card.split("---\n")[1])["model-index"][0]["results"]
    assert [result["dataset"]["name"] for result in results] == ["first: single", "second: single"]
    assert "up to date" in cli("card", "first", "second", "README.md").stderr
    cli("card", "second", "README.md", "--only")
    assert "first" not in read("README.md")


def test_a_set_that_is_too_small_to_tell_does_not_lead_the_answer(server):
    sets = {
        "chat": {"prompts": "en/chat", "limit": 1},
        "single": {"prompts": "en/single", "lang": "en", "only_lang": True, "limit": 12},
    }
    verdict = evalkit.run(served_study(server, sets=sets) | {"name": "s"}).verdict
    assert verdict[0].startswith("On single, m-good is better") and "In English" not in " ".join(verdict)
