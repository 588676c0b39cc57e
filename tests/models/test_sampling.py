import numpy as np
import pytest

from evalkit.calls import Sampling
from evalkit.models.local.sampling import distribution, draw


@pytest.mark.parametrize("sampling", [Sampling(0.7), Sampling(1.5, repeat_penalty=1.3), Sampling(1e-300)])
def test_the_quick_draw_is_the_token_at_that_point_of_the_whole_distribution(sampling):
    chance = np.random.default_rng(0)
    logits, history = chance.normal(0, 3, 5003).astype(np.float32), list(range(100))
    tokens, probabilities = distribution(logits, history, sampling)
    for uniform in [0, *chance.random(200)]:
        expected = tokens[np.searchsorted(probabilities.cumsum(), uniform, side="right")]
        assert draw(logits, history, sampling, uniform) == expected
