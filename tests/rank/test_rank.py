import pytest

from tests.conftest import cli, cli_json, write


def votes(wins, ties, losses):
    winners = ["model_a"] * wins + ["tie (bothbad)"] * ties + ["model_b"] * losses
    return [{"question_id": n, "model_a": "x", "model_b": "y", "winner": winner} for n, winner in enumerate(winners)]


@pytest.mark.parametrize(("record", "p", "winner"), [((23, 13, 4), 0.00031, "x"), ((10, 6, 12), 0.83, None)])
def test_the_sign_test(record, p, winner):
    (pair,) = cli_json("rank", write("v.jsonl", votes(*record)))["pairs"]
    assert (pair["p"], pair["winner"]) == (pytest.approx(p, rel=0.005), winner)
    assert pair["win_rate"] == pytest.approx((record[0] + record[1] / 2) / sum(record))


def test_rank_counts_a_question_once_and_agrees_with_the_plurality():
    turned = [{"question_id": n, "model_a": "y", "model_b": "x", "winner": "model_b"} for n in range(4)]
    found = cli_json("rank", write("v.jsonl", votes(3, 0, 1) * 3), "--human", write("h.jsonl", votes(2, 0, 2) + turned))
    assert found["pairs"][0]["n"] == 4
    assert [found["agreement"][key] for key in ("with_ties", "without_ties", "n")] == [0.5, 1, 4]
    assert "Strength" in cli("rank", "v.jsonl").stdout
    assert "row 2" in cli("rank", write("v.csv", "question_id,model_a,model_b,winner\n1,x,y,z\n"), status=2).stderr
