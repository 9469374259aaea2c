import numpy as np
import pytest

from pcd.fitted.guarantee import NEVER, lowest_floor


def draw(random, rows, overconfidence):
    probs = 1 - random.random(rows) ** 3 / 2
    return probs, random.random(rows) > (1 - probs) * overconfidence


@pytest.mark.parametrize("overconfidence", [1.0, 2.0])
def test_the_true_error_is_over_the_rate_no_more_often_than_stated(overconfidence):
    random = np.random.default_rng(0)
    probs, right = draw(random, 200_000, overconfidence)
    floors = [lowest_floor(*draw(random, 500, overconfidence), 0.05, 0.9) for _ in range(200)]
    broken = [floor < NEVER and 1 - right[probs >= floor].mean() > 0.05 for floor in floors]
    assert np.mean(broken) <= 0.1


def test_with_many_rows_it_answers_nearly_all_that_the_rate_allows():
    probs, right = draw(np.random.default_rng(0), 20_000, 1.0)
    assert 0.043 < 1 - right[probs >= lowest_floor(probs, right, 0.05, 0.9)].mean() < 0.05


def test_one_confident_mistake_does_not_silence_a_good_field():
    right = np.arange(400) != 3
    assert lowest_floor(np.linspace(0.999, 0.95, 400), right, 0.05, 0.9) == 0


def test_equal_probabilities_are_answered_or_withheld_together():
    right = np.arange(400) < 300
    assert lowest_floor(np.full(400, 0.99), right, 0.05, 0.9) == NEVER
