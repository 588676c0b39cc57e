import numpy as np
import pytest
from scipy import stats

from evalkit.stats.agreement import agreement, corrected_mean, krippendorff_alpha
from evalkit.stats.intervals import bounded_mean, proportion, ratio
from evalkit.stats.pairs import holm, length_controlled, smallest_detectable, units_needed
from evalkit.stats.ratings import Game, bradley_terry


@pytest.mark.parametrize(("count", "n"), [(0, 10), (3, 10), (40, 40), (1, 1)])
def test_a_proportion_is_clopper_pearson(count, n):
    found = proportion(count, n)
    assert (found.low, found.high) == pytest.approx(stats.binomtest(count, n).proportion_ci())


def test_an_interval_holds_where_rare_collapses_hide():
    samples = np.random.default_rng(0).choice([1, 5], (500, 10), p=[0.1, 0.9])
    assert np.mean([(found := bounded_mean(list(own), 1, 5)).low <= 4.6 <= found.high for own in samples]) >= 0.93


def test_a_ratio_with_equal_weights_is_the_t_interval():
    values = [1.0, 4.0, 2.5, 7.0]
    found = ratio(values, [1] * 4)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_holm():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_power_figures_deliver_their_power():
    def power(n, share):
        return sum(stats.binom.pmf(k, n, share) for k in range(n // 2, n + 1) if stats.binomtest(k, n).pvalue <= 0.05)

    assert power(40, smallest_detectable(40)) == pytest.approx(0.8)
    assert power(units_needed(0.65, 0), 0.65) == pytest.approx(0.8, abs=0.04)
    assert smallest_detectable(5) is None


def test_bradley_terry_recovers_odds_and_stays_finite():
    rated = bradley_terry([Game(n, "a", "b", float(n % 4 > 0)) for n in range(40)])
    assert rated["a"].mean == pytest.approx(0.75)
    unbeaten = bradley_terry([Game(n, a, b, 1) for n in range(10) for a, b in ("ab", "ac", "bc")])
    assert 0 < unbeaten["c"].low < unbeaten["b"].mean < unbeaten["a"].mean < unbeaten["a"].high < 1


def test_length_control_removes_a_preference_for_length():
    chance = np.random.default_rng(0)
    extra = chance.normal(200, 300, 2000)
    won = (chance.random(2000) < 1 / (1 + np.exp(-2 * np.tanh(extra / 300)))).astype(float)
    found = length_controlled(list(won), list(extra))
    assert won.mean() > 0.62 and found.low < 0.5 < found.high
    assert length_controlled(list(won[:40]), list(extra[:40])) is None


def test_agreement_coefficients():
    assert agreement([(1, 1)] * 20 + [(1, 0)] * 5 + [(0, 1)] * 10 + [(0, 0)] * 15).kappa == pytest.approx(0.4)
    # Krippendorff's own binary example.
    coders = zip([0, 1, 0, 0, 0, 0, 0, 0, 1, 0], [1, 1, 1, 0, 0, 1, 0, 0, 0, 0], strict=True)
    assert krippendorff_alpha(list(coders)) == pytest.approx(0.095, abs=0.001)


def test_a_few_votes_correct_a_biased_judge():
    chance = np.random.default_rng(0)
    people = chance.choice([0, 0.5, 1], 600)
    judge = np.where(chance.random(600) < 0.25, 1, people)
    samples = (chance.choice(600, 50, replace=False) for _ in range(300))
    found = [corrected_mean(judge, list(zip(judge[own], people[own], strict=True))) for own in samples]
    assert np.mean([own.low <= people.mean() <= own.high for own in found]) >= 0.93
    assert np.mean([own.mean for own in found]) == pytest.approx(people.mean(), abs=0.015)


def test_groups_that_never_met_get_no_ratings():
    assert bradley_terry([Game(1, "x", "y", 1), Game(1, "z", "w", 1)]) == {}
