import numpy as np
import pytest
from scipy.special import log_softmax

from pcd import StructuredSchema
from pcd.training.dataset import Column
from pcd.training.heads import Block, Target, combine
from pcd.training.selection import choose, readout_may_help, shallowest_heads

ROWS = 400
FIELD = StructuredSchema({"f": {"type": "enum", "choices": ["a", "b", "c"]}}).fields["f"]
LABELS = np.arange(ROWS) % 3
COLUMN = Column(FIELD, FIELD.options, np.arange(ROWS), LABELS)


def signal(strength, seed):
    return strength * np.eye(3)[LABELS] + np.random.default_rng(seed).normal(size=(ROWS, 3))


def experts(block, strength, seed):
    features = (signal(strength, seed) / 4).astype(np.float32)
    return list(Block(block, features).experts(Target(COLUMN.rows, LABELS, ROWS, ordered=False)))


@pytest.mark.parametrize(("deep_signal", "depth"), [(0.0, 6), (3.0, 12)])
def test_a_deeper_layer_is_taken_only_if_it_is_better(deep_signal, depth):
    found = experts("mean@6", 2.0, seed=0) + experts("mean@12", deep_signal, seed=1)
    assert shallowest_heads({COLUMN: found}, [6, 12])[0] == depth


@pytest.mark.parametrize(
    ("head_signal", "readout_signal", "method"),
    [
        (2.0, 0.0, "head at layer 6"),
        (0.0, 2.0, "readout"),
        (1.2, 1.2, "readout and head at layer 6"),
    ],
)
def test_the_cheapest_method_that_is_as_good_wins(head_signal, readout_signal, method):
    head = combine(experts("mean@6", head_signal, seed=0), LABELS)
    readout = log_softmax(signal(readout_signal, seed=1), axis=1)[:200]
    chosen = choose(COLUMN, head, readout, readout_may_help(COLUMN, head, readout))
    assert chosen.model.method == method


def test_an_overconfident_readout_is_cooled_to_its_true_temperature():
    # With unit noise, the true log-odds are the strength times the signal.
    readout = log_softmax(3 * signal(1.0, seed=0), axis=1)
    assert choose(COLUMN, None, readout, True).model.readout_weight == pytest.approx(1 / 3, abs=0.1)


def test_a_head_that_learns_nothing_does_not_claim_to():
    noise = np.random.default_rng(0).normal(size=(ROWS, 300)).astype(np.float32) / 17
    found = Block("mean@6", noise).experts(Target(COLUMN.rows, LABELS, ROWS, ordered=True))
    assert np.exp(combine(list(found), LABELS).held_out).max(1).mean() < 0.42
