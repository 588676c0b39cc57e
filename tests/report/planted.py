"""Studies in which we know what happened."""

from pathlib import Path

import evalkit
from evalkit.study import builtin
from evalkit.study.prompts import read_prompts
from tests import scripted
from tests.conftest import write

TURNS = {
    turn.message: turn
    for name in ("cy/single", "cy/chat", "en/single")
    for item in read_prompts(builtin.prompt_sets()[name])
    for turn in item.turns
}
WELSH, ENGLISH = (
    [turn for turn in TURNS.values() if turn.lang == lang and len(turn.reference or "") > 80] for lang in ("cy", "en")
)


def arm(right):
    """It gives the reference to the prompts whose number `right` holds for, and otherwise another prompt's."""

    def reply(messages):
        turn = TURNS[messages[-1]["content"]]
        turns = WELSH if turn.lang == "cy" else ENGLISH
        number = turns.index(turn)
        return turn.reference if right(number) else turns[(number + 11) % len(turns)].reference

    return reply


def rows_of(turns):
    return [{"prompt": turn.message, "reference": turn.reference, "lang": turn.lang} for turn in turns]


def study(server, name, arms, prompts=40, judge=scripted.sound_judge, english=False, **more):
    server.arm, server.judge = lambda model, messages: arms[model](messages), judge
    sets = {"welsh": str(write("welsh.jsonl", rows_of(WELSH[:prompts])))}
    if english:
        sets["english"] = str(write("english.jsonl", rows_of(ENGLISH[:20])))
    models = {name: server.model(name) for name in arms}
    written = {"name": name, "arms": models, "judge": server.model(f"judge-{name}"), "sets": sets} | more
    return evalkit.run(written, Path(name))


def clear_win(server):
    return study(server, "one", {"v3": arm(lambda n: n % 5 == 0), "v4": arm(lambda n: n % 10 > 0)})


def near_tie(server):
    return study(server, "two", {"v3": arm(lambda n: n % 5 in (0, 1, 4)), "v4": arm(lambda n: n % 5 > 1 or n == 5)})


def small_sweep(server):
    arms = {
        "v4": arm(lambda n: n > 0),
        "v3": arm(lambda n: False),
        "rival": arm(lambda n: False),
        "stock": arm(lambda n: False),
    }
    return study(server, "three", arms, prompts=8)


def unfit_judge(server):
    arms = {"v3": arm(lambda n: n % 2 == 0), "v4": arm(lambda n: n % 2 == 1)}
    return study(server, "four", arms, judge=scripted.always_longer)


def forgotten_english(server):
    good = arm(lambda n: n % 10 > 0)

    def tuned(messages):
        turn = TURNS[messages[-1]["content"]]
        return WELSH[ENGLISH.index(turn)].reference if turn.lang == "en" else good(messages)

    def stock(messages):
        turn = TURNS[messages[-1]["content"]]
        return turn.reference if turn.lang == "en" else arm(lambda n: n % 5 == 0)(messages)

    return study(server, "five", {"stock": stock, "v4": tuned}, english=True)
