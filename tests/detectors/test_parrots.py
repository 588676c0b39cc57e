"""Loops that a limit cuts short, parroting, and spellings that only look corrupt."""

import pytest

from evalkit.detectors import find_damage
from evalkit.detectors.echoes import find_short_echo, stock_replies
from tests.conftest import cli, cli_json, served_study

TOWNS = "Bala Bangor Conwy Harlech Nefyn Pwllheli Rhyl Tywyn".split()


def flags(text, cut=False):
    return {finding.flag for finding in find_damage(text, cut)} - {"truncated"}


@pytest.mark.parametrize(
    ("text", "cut"),
    [
        ("Nọnọnọnọnọn", True),
        ("Mo fẹ́ lọ sí ọjà, sí ọjà, sí ọjà, sí ọjà, sí ọj", True),
        ("1.1.1.1.1.", True),
        ("See section 1.1.1.1.1.1.1.1.1.1. for more.", False),
        ("\n".join(f"- {town} is a lovely place to visit in summer." for town in TOWNS), False),
    ],
)
def test_these_are_loops(text, cut):
    assert flags(text, cut) == {"loop"}


@pytest.mark.parametrize(
    "text",
    [
        "Set your DNS server to 1.1.1.1",
        "A third is 0.333333333333",
        "Ha ha ha",
        "| Town | Size | Age |\n|---|---|---|",
        "\n".join(f"- {town}, Gwynedd" for town in TOWNS),
    ],
)
def test_these_are_not_even_if_cut(text):
    assert not flags(text, cut=True)


@pytest.mark.parametrize(
    "text",
    [
        "Тој сè уште живее во Скопје.",
        "Дæ бон хорз! Æз цæрын Дзæуджыхъæуы.",
        "Iуьйре дика хуьлда хьан! Со цIахь ву.",
        "Ырă кун! Эпĕ чăвашла калаçатăп.",
        "Wo ho te sԑn? ԑwͻ hͻ.",
        "Мен бiр кiтап оқыдым.",
        "कृपया आफ्नो emailमा आएको सन्देश हेर्नुहोस्।",
    ],
)
def test_everyday_spellings_are_not_corrupt(text):
    assert not flags(text)


@pytest.mark.parametrize("word", ["реаlistic", "дверi", "ক্যানcer", "mangoा", "आI", "जल源"])
def test_glued_scripts_still_are(word):
    assert flags(f"Это {word} здесь.") == {"corrupt"}


@pytest.mark.parametrize(
    ("text", "prompt", "reference", "echoes"),
    [
        ("Dáhùn ìbéèrè yìí", "Dáhùn ìbéèrè yìí ní ṣókí: Kí ni olú ìlú?", None, True),
        ("the following text", "Summarise the following text.\n\nRain fell.", "It was a wet day.", True),
        ("Marie Curie herself", "Marie Curie herself found it. Who found it?", None, False),
        ("the old bridge", "Which is older, the old bridge or the mill?", "The old bridge is older by far.", False),
        ("Bore da i chi!", "Bore da i chi!", None, False),
    ],
)
def test_a_short_echo_is_not_an_answer_picked_from_the_prompt(text, prompt, reference, echoes):
    assert bool(find_short_echo(text, prompt, reference)) == echoes


def test_the_same_reply_is_stock_unless_it_is_a_label():
    assert stock_replies(("Answer the question", town, None) for town in TOWNS) == {"Answer the question"}
    assert stock_replies(("Bẹ́ẹ̀ni", town, f"{town} is in Wales.") for town in TOWNS) == {"Bẹ́ẹ̀ni"}
    assert not stock_replies(("Yes", town, None) for town in TOWNS)
    assert not stock_replies(("It is in Wales", town, "It is in Wales.") for town in TOWNS)
    assert not stock_replies([("It is in Wales", "Bala", None)] * 5)


def test_a_run_and_check_both_flag_a_parrot(server):
    server.arm = lambda model, messages: "What about topic"
    served_study(server, arms=["parrot"], judge=[], count=5)
    counts = cli_json("run", "study.yaml")["sets"]["single"]["arms"]["parrot"]["flags"]
    assert (counts["echo"], counts["same_reply"]) == (5, 5)
    assert cli("check", "results/study/outputs.jsonl").stdout.count("same_reply (") == 5
