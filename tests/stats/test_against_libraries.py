"""What the base install works out for itself, held to the libraries that it does without."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import sentence_chrf
from scipy import special

from evalkit.stats.chrf import chrf
from evalkit.stats.distributions import beta_quantile, logistic, t_above, t_tail
from evalkit.stats.intervals import proportion
from evalkit.stats.pairs import sign_test, smallest_detectable

SHAPES = [1e-9, 0.01, 0.3, 1, 2, 7.5, 40, 999, 1e5]
DEGREES = [1, 2, 3, 9, 30.5, 1000, 100_000]


def close(value, at_least=1e-300):
    """As close as `verify` asks."""
    return pytest.approx(value, rel=1e-9, abs=at_least)


@pytest.mark.parametrize("p", [0.025, 0.8])
def test_beta_quantiles(p):
    for a, b in itertools.product(SHAPES, SHAPES):
        if a + b >= 1:
            assert beta_quantile(p, a, b) == close(special.betaincinv(a, b, p), 1e-12), (a, b)


def test_one_of_one_is_exact():
    assert proportion(1, 1).low == 0.025


def test_the_narrow_beta_of_many_equal_values():
    assert beta_quantile(0.025, 5e9, 5e9) == close(special.betaincinv(5e9, 5e9, 0.025))


@pytest.mark.parametrize("degrees", DEGREES)
def test_t(degrees):
    assert t_above(0.025, degrees) == close(special.stdtrit(degrees, 0.975))
    for t in (0.01, 1, 1.7, 2.5, 12, 1e6):
        assert t_tail(t, degrees) == close(special.stdtr(degrees, -t))


def test_a_small_sign_test_is_exact():
    for wins, losses in itertools.combinations(range(30, -1, -1), 2):
        ways = sum(math.comb(wins + losses, k) for k in range(losses + 1))
        assert sign_test(wins, losses) == min(1, float(Fraction(2 * ways, 2 ** (wins + losses))))


@pytest.mark.parametrize(("wins", "losses"), [(501, 500), (560, 470), (1500, 0), (3000, 2500), (50_500, 49_500)])
def test_a_large_sign_test(wins, losses):
    assert sign_test(wins, losses) == close(2 * special.betainc(wins, losses + 1, 0.5))


@pytest.mark.parametrize("alpha", [0.05, 0.05 / 6])
def test_the_smallest_detectable_split(alpha):
    for decided in [*range(60), 1000, 1001, 20_000]:
        losses = np.arange(decided // 2)
        allowed = losses[2 * special.bdtr(losses, decided, 0.5) <= alpha]
        expected = close(1 - special.bdtri(allowed[-1], decided, 0.8)) if len(allowed) else None
        assert smallest_detectable(decided, alpha) == expected


@pytest.mark.filterwarnings("error")
def test_the_logistic_does_not_overflow():
    values = np.array([-np.inf, -800, -30, -1, 0, 2, 800, np.inf])
    assert logistic(values) == close(special.expit(values))


@given(st.text("ab ŵन\n", max_size=30), st.text("ab ŵन\n", max_size=30))
def test_chrf(reply, reference):
    assert chrf(reply, reference, 3) == close(sentence_chrf(reply, [reference], beta=3).score / 100)
