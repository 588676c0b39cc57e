import pytest

from evalkit.detectors import find_damage, inspect
from evalkit.study import builtin
from evalkit.study.prompts import read_prompts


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
