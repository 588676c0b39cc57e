import random

import pytest

from evalkit.detectors import find_damage, inspect
from evalkit.detectors.facts import Expect
from evalkit.study import builtin
from evalkit.study.prompts import read_prompts
from evalkit.text import words
from tests.detectors.texts import ENGLISH, WELSH

NEPALI = "नेपालको राजधानी काठमाडौं हो र यहाँ धेरै पुराना मन्दिरहरू छन्।"


HINDI = "भारत की राजधानी नई दिल्ली है और यहाँ बहुत से पुराने मंदिर हैं।"


CHINESE = "今天天气很好，孩子们在花园里玩耍，老人们在树下喝茶聊天。"


THAI = "วันนี้อากาศดีมาก เด็กๆ กำลังเล่นอยู่ในสวนหลังบ้าน"


REFERENCES = [
    turn
    for name, path in builtin.prompt_sets().items()
    for item in read_prompts(path)
    for turn in item.turns
    if turn.reference
]


VERSES = [
    "The tide goes out at break of day",
    "A gull is crying far away",
    "The boats lie tilted on the sand",
    "And evening settles on the land",
]


@pytest.mark.parametrize(
    "text",
    [
        "Iawn.",
        "1234 5678 9012",
        "```python\nfor i in range(3):\n    print('<s>', i)\n```",
        f'{WELSH} Enw\'r llyfr yw "The Lord of the Rings and the Return of the King".',
        "\n".join(f"{verse}\n{WELSH}" for verse in VERSES),
        "| a | b |\n|---|---|\n" + "".join(f"| {n} | 0 |\n" for n in range(20)),
    ],
)
def test_no_false_alarm_in_a_welsh_answer(text):
    assert inspect(text, "cy").flags == []


@pytest.mark.parametrize(
    "text",
    [
        "Brexit는 영국의 탈퇴를 뜻한다.",
        "我用Python写代码。",
        "می\u200cخواهم",
        "ශ්\u200dරී ලංකා",
        "गर्\u200dयो",
        "👩\u200d👩\u200d👧 😀",
        "5 μm",
        "Google-ը ընկերություն է։",
        "\n".join(f"{n}. {random.Random(n).choice(['True', 'False'])}" for n in range(1, 21)),
        "\n".join(f"{n} x 7 = {7 * n}" for n in range(1, 13)),
        "\n".join(
            f"On {day}, take one tablet with water." for day in ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
        ),
    ],
)
def test_what_people_write_is_not_damage(text):
    assert find_damage(text) == []


@pytest.mark.parametrize(
    ("text", "kind", "evidence"),
    [
        ("Mae d\ufffdr yma.", "invalid bytes", "\ufffd"),
        ("Helo <0xE0><0xA4> byd", "byte token", "<0xE0><0xA4>"),
        ("<unused49>" * 50, "special token", "<unused49>"),
        ("Hwyl.<|im_end|>", "special token", "<|im_end|>"),
        ("Mae'r tÃ¢n", "mojibake", "Ã¢"),
        ("a\x00b", "control character", "\x00"),
        ("Ես սիրumում եմ", "mixed scripts", "սիրumում"),
        ("Mae'n brаf", "mixed scripts", "brаf"),
    ],
)
def test_corruption_has_a_kind_and_a_span(text, kind, evidence):
    found = next(finding for finding in find_damage(text) if finding.flag == "corrupt")
    assert (found.kind, text[found.start : found.end]) == (kind, evidence)


@pytest.mark.parametrize(
    ("text", "asked", "found", "wrong"),
    [
        (NEPALI, "ne", "ne", False),
        (HINDI, "ne", "hi", True),
        (ENGLISH, "cy", "en", True),
        (f"{WELSH} {ENGLISH} {ENGLISH.replace('children', 'dogs')}", "cy", "en", True),
        ("Yes.", "cy", "undetermined", False),
        (ENGLISH, "kw", "en", True),
        (WELSH, "kw", "unchecked", False),
    ],
)
def test_language(text, asked, found, wrong):
    inspection = inspect(text, asked)
    assert (inspection.language.found, "wrong_language" in inspection.flags) == (found, wrong)


def test_echoes():
    context = " ".join(turn.reference for turn in REFERENCES[:3])
    assert inspect(context, context=context).flags == ["over_quoting"]
    assert inspect(context[:60], context=context).flags == []
    assert inspect(WELSH, earlier=["Helo.", WELSH]).flags == ["repeated_turn"]
    assert inspect("Croeso!", earlier=["Croeso!"]).flags == []


def test_words_and_facts_in_any_spelling():
    assert words("नेपालको राजधानी mae'n") == ["नेपालको", "राजधानी", "mae'n"]
    assert Expect(contains=("dŵr", "mae'n"), pattern="ŵ[՞r]").met_by("Mae’n DW\u0302R")
    assert not Expect(not_contains=("Llundain",)).met_by("llundain")
    assert not Expect(not_contains=("Llundain",)).met_by("")


@pytest.mark.parametrize("seed", range(6))
def test_planted_damage_is_found_in_every_script(seed):
    chance = random.Random(seed)
    for clean in [turn.reference for turn in chance.sample(REFERENCES, 30)] + [CHINESE, THAI]:
        start = chance.randrange(max(1, len(clean) - 25))
        unit, repeats = clean[start : start + chance.randint(8, 60)], chance.randint(14, 30)
        counted = "".join(f"\n{n}. {unit}" for n in range(1, repeats + 20))
        debris = chance.choice(["\ufffd", "<0xD5>", "<unused7>", "<|endoftext|>", "\x07", "Ã©"])
        assert find_damage(clean) == []
        for loop in (unit * repeats, counted):
            assert "loop" in inspect(clean + loop).flags
        assert "corrupt" in inspect(f"{clean[:start]} {debris} {clean[start:]}").flags


@pytest.mark.parametrize("letter", ["a", "ա", " ", "\n", '"', "`", "字"])
def test_a_megabyte_of_one_character_is_a_loop(letter):
    assert "loop" in inspect(letter * (1_000_000 // len(letter.encode())), "cy").flags


@pytest.mark.parametrize(
    ("prompt", "reply", "cut", "echo"),
    [
        ("Beth yw prifddinas Cymru, a pham?", "Beth yw prifddinas Cymru a pham.", False, True),
        (
            "Name one two three four five six seven eight nine ten.",
            "Name one two three four five six seven ei",
            True,
            True,
        ),
        ("नेपालको सबैभन्दा अग्लो हिमाल कुन हो?", "नेपालको सबैभन्दा अग्लो हिमाल सगरमाथा हो।", False, False),
        (
            "Punctuate: my aunt who lives in a town by the sea has two dogs",
            "My aunt, who lives in a town by the sea, has two dogs.",
            False,
            False,
        ),
        ("Which is larger, Cardiff or Bangor?", "Cardiff is larger.", False, False),
        ("Bore da!", "Bore da!", False, False),
    ],
)
def test_giving_the_prompt_back_is_an_echo(prompt, reply, cut, echo):
    assert ("echo" in inspect(reply, prompt=prompt, cut=cut).flags) is echo


@pytest.mark.parametrize("text", ["Â’r plant i’r ysgol.", "CYSYLLTWCH Â’R SWYDDFA", "Y llythyren “Â”."])
def test_a_capital_circumflex_is_not_mojibake(text):
    assert inspect(text).flags == []
