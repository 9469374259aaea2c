import json

import pytest

from pcd import PcdError
from pcd.calibration.record import SHIPPED as FOLDER
from pcd.calibration.record import Record
from tests.engines import SMALL, load
from tests.reference import StockTorch, assert_same, largest_difference, probs_of, reference_probs

TEXT = "The lamp arrived broken, and I want my money back."
FLAGS = {
    "refund": {"type": "boolean", "description": "Does the writer want a refund?"},
    "password": {"type": "boolean", "description": "Is it about a password?"},
    "is_damaged": {"type": "boolean"},
}
OTHERS = {"team": {"type": "enum", "choices": ["billing", "shipping"]}}
SHIPPED = FOLDER / "SmolLM2-135M-Instruct.json"


@pytest.fixture(scope="module")
def judged():
    return load(calibration="auto")


def test_a_judged_boolean_matches_the_stock_model_and_takes_one_pass(judged):
    decision = judged.decide(TEXT, FLAGS | OTHERS)
    expected = reference_probs(StockTorch(SMALL), judged, TEXT, FLAGS | OTHERS)
    assert largest_difference(probs_of(decision), expected) < 1e-4
    assert decision.stats.forward_passes == 1


def test_both_backends_judge_alike(judged):
    assert_same(
        load(backend="mlx", calibration="auto").decide(TEXT, FLAGS), judged.decide(TEXT, FLAGS)
    )


def test_other_fields_change_no_judgement_even_over_several_trees(judged):
    crowd = {
        f"f{i}": {"type": "boolean", "description": f"{i} is it an odd one?"} for i in range(70)
    }
    assert len(judged.explain(TEXT, crowd | FLAGS).queries) > 1
    together = judged.decide(TEXT, crowd | FLAGS | OTHERS)
    for name in ("f0", "f69", *FLAGS):
        assert_same(together, judged.decide(TEXT, {name: (crowd | FLAGS)[name]}))


def test_a_judge_costs_no_token(judged, engine):
    first, second = (e.decide(TEXT, FLAGS, namespace="cost").stats for e in (judged, engine))
    assert first.tokens_computed == second.tokens_computed


def test_the_judge_tells_a_true_flag_from_a_false_one(judged):
    decision = judged.decide(TEXT, FLAGS)
    assert decision["refund"].probs[True] > 2 * decision["password"].probs[True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": "not base64!"}, "float32 numbers in base64"),
        ({"weights": "AAAA"}, "float32 numbers in base64"),
        ({"bias": float("nan")}, "finite"),
        ({"layer": 0}, "layer"),
        ({"layer": 99}, "a layer that the model lacks"),
        ({"weights": "AAAAAA=="}, "does not fit the model"),
    ],
)
def test_a_damaged_judge_is_refused(tmp_path, change, message):
    record = json.loads(SHIPPED.read_text())
    record["judge"] |= change
    (tmp_path / "bad.json").write_text(json.dumps(record))
    with pytest.raises(PcdError, match=message):
        load(calibration=tmp_path / "bad.json", prepack=False).decide(TEXT, FLAGS)


def test_a_judge_is_saved_exactly(tmp_path):
    Record.read(SHIPPED).save(tmp_path / "copy.json")
    assert Record.read(tmp_path / "copy.json") == Record.read(SHIPPED)
