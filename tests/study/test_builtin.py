import pytest

from evalkit.detectors import find_damage, inspect
from evalkit.language.codes import language_name
from evalkit.study import builtin
from evalkit.study.prompts import read_prompts, without_kinds
from evalkit.text import digest
from tests.conftest import cli, served_study, write

KINDS = {
    *("greeting", "giving facts", "question", "advice", "correction", "creative writing", "change of register"),
    *("recall", "switch back", "summary", "closing"),
}


@pytest.mark.parametrize("lang", ["cy", "hy", "ne", "en"])
def test_built_in_sets(lang):
    single, chat = (read_prompts(builtin.prompt_sets()[f"{lang}/{kind}"]) for kind in ("single", "chat"))
    assert (len(single), len({item.category for item in single}), [len(item.turns) for item in chat]) == (
        150,
        12,
        [14] * 20,
    )
    for item in (*single, *chat):
        for turn in item.turns:
            assert find_damage(turn.message) == [] and turn.lang
            # Prompts that ask for or about another language quote it.
            if item.category not in ("translation", "other_language") and turn.lang == lang and not turn.context:
                assert "wrong_language" not in inspect(turn.prompt, lang).flags, item.id
            if turn.reference:
                assert inspect(turn.reference, turn.lang).flags == [], item.id
            if turn.expect:
                assert turn.expect.met_by(turn.reference or "") is bool(turn.reference), item.id
                assert not turn.expect.met_by("?") or turn.expect.not_contains


@pytest.mark.parametrize("lang", ["cy", "hy", "ne", "en"])
def test_each_built_in_turn_has_a_kind_that_fits_it(lang):
    for item in read_prompts(builtin.prompt_sets()[f"{lang}/chat"]):
        kinds = [turn.kind for turn in item.turns]
        (switch,) = (index for index, turn in enumerate(item.turns) if turn.lang != lang)
        assert kinds.pop(switch) == f"switch to {language_name(item.turns[switch].lang)}"
        assert set(kinds) <= KINDS and kinds.count("switch back") == 1
        assert (kinds[0], kinds[switch], kinds[-1]) == ("greeting", "switch back", "closing")
        assert all(turn.expect for turn in item.turns if turn.kind == "recall")


@pytest.mark.parametrize(
    ("lang", "released"), [("cy", "18bb39f0"), ("hy", "a27b3fb8"), ("ne", "17cf00db"), ("en", "1872a8c1")]
)
def test_a_set_without_kinds_keeps_its_released_hash(lang, released):
    items = read_prompts(builtin.prompt_sets()[f"{lang}/chat"])
    assert digest(without_kinds(items), None)[:8] == released != digest(items, None)[:8]


def kinds_in(name, content):
    return [[turn.kind for turn in item.turns] for item in read_prompts(write(name, content))]


def test_kinds_are_read_from_turns_and_from_rows_whatever_their_case():
    turns = [{"prompt": "One?", "kind": " Recall"}, "Two?", {"prompt": "Three?", "Kind": "RECALL"}]
    assert kinds_in("a.jsonl", [{"turns": turns}]) == [["Recall", None, "Recall"]]
    table = "id,turn,prompt,kind\na,1,One?,joke\na,2,Two?,\nb,1,Three?,Joke\nb,2,Four?,7\n"
    assert kinds_in("a.csv", table) == [["joke", None], ["joke", "7"]]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "One?", "kind": "easy"},
        {"turns": ["One?"], "kind": "easy"},
        {"prompt": "One?", "turn": 1, "kind": ["easy"]},
        {"turns": [{"prompt": "One?", "kind": {"level": 1}}]},
        {"id": "a", "prompt": "One?", "turn": 1, "kid": "Nia", "find": "x", "kinds": "y"},
        {"turns": [{"prompt": "One?", "kid": "Nia", "find": "x"}]},
    ],
)
def test_a_users_own_column_is_no_kind_and_no_misspelling(row):
    assert kinds_in("a.jsonl", [row]) == [[None]]


def write_chats(**kind):
    turns = ([{"prompt": f"What about topic {n}, part {part}?", **kind} for part in (1, 2)] for n in range(4))
    write("chat.jsonl", [{"turns": pair} for pair in turns])


def test_kinds_change_no_request(server):
    write_chats()
    served_study(server, sets={"chat": "chat.jsonl"})
    cli("run", "study.yaml")
    calls = len(server.calls)
    assert server.judge_calls
    write_chats(kind="recall")
    cli("run", "study.yaml")
    assert len(server.calls) == calls


def test_only_a_run_that_has_kinds_notices_a_change_of_them(server):
    write_chats()
    served_study(server, judge=None, sets={"chat": "chat.jsonl"})
    cli("run", "study.yaml")
    write_chats(kind="recall")
    cli("report", "study.yaml")
    cli("run", "study.yaml")
    write_chats(kind="advice")
    assert "differs in its prompts" in cli("report", "study.yaml", status=2).stderr
