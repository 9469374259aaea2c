import json
import random
from html.parser import HTMLParser

import numpy as np
import pytest
from rich.console import Console
from sklearn.metrics import accuracy_score, brier_score_loss, f1_score

from pcd import PcdError
from pcd.evaluation import evaluate
from pcd.testing import ScriptedEngine

COLOURS = ["blue", "green", "red"]
SCHEMA = {"colour": {"type": "enum", "choices": COLOURS}, "warm": {"type": "boolean"}}


def engine(**options):
    """Its contexts are their own scripts."""
    return ScriptedEngine(lambda context: context, **options)


def row(colour, label, warm=0.9, warm_label=True):
    script = {"colour": colour, "warm": {"true": warm}}
    return {"context": script, "labels": {"colour": label, "warm": warm_label}}


@pytest.fixture(scope="module")
def honest_rows():
    """Each label is drawn from the very probabilities that the engine will give."""
    chance, rows = random.Random(0), []
    for _ in range(1500):
        weights = [chance.random() ** 3 for _ in COLOURS]
        probs = {c: weight / sum(weights) for c, weight in zip(COLOURS, weights, strict=True)}
        warm = chance.random()
        rows.append(row(probs, chance.choices(COLOURS, weights)[0], warm, chance.random() < warm))
    return rows


@pytest.fixture(scope="module")
def honest(honest_rows):
    return evaluate(engine(), honest_rows, SCHEMA)


def test_the_figures_agree_with_scikit_learn(honest, honest_rows):
    probs = [[r["context"]["colour"][colour] for colour in COLOURS] for r in honest_rows]
    answers = [COLOURS[p.index(max(p))] for p in probs]
    labels = [r["labels"]["colour"] for r in honest_rows]
    colour = honest["colour"]
    assert colour.accuracy.value == pytest.approx(accuracy_score(labels, answers))
    assert colour.f1.value == pytest.approx(f1_score(labels, answers, average="macro"))
    assert colour.brier.value == pytest.approx(brier_score_loss(labels, probs))
    assert colour.majority.value == max(map(labels.count, COLOURS)) / len(labels)

    probs = [r["context"]["warm"]["true"] for r in honest_rows]
    labels = [r["labels"]["warm"] for r in honest_rows]
    assert honest["warm"].f1.value == pytest.approx(f1_score(labels, [p > 0.5 for p in probs]))
    assert honest["warm"].brier.value == pytest.approx(brier_score_loss(labels, probs))


def test_honest_probabilities_have_little_ece_and_confident_wrong_ones_have_much(honest):
    assert honest["colour"].ece.value < 0.04
    rows = [row({"red": 0.95}, label) for label in ("red", "blue") * 10]
    assert evaluate(engine(), rows, SCHEMA)["colour"].ece.value == pytest.approx(0.45)


def test_intervals_hold_their_figure_and_narrow_with_more_rows(honest, honest_rows):
    few = evaluate(engine(), honest_rows[:40], SCHEMA)
    for name in ("accuracy", "f1", "ece", "brier", "majority"):
        wide, narrow = getattr(few["colour"], name), getattr(honest["colour"], name)
        assert wide.low <= wide.value <= wide.high
        assert 0 < narrow.high - narrow.low < (wide.high - wide.low) / 2


def test_accuracy_rises_as_coverage_falls(honest):
    points = honest["colour"].coverage
    assert [round(point.coverage, 1) for point in points] == [n / 10 for n in range(10, 0, -1)]
    assert points[0].accuracy == honest["colour"].accuracy
    assert points[-1].accuracy.value > points[0].accuracy.value + 0.2


def test_confusions_come_commonest_first_and_mistakes_surest_first():
    rows = [row({"red": p}, "blue") for p in (0.6, 0.9)] + [row({"green": 0.7}, "red")]
    colour = evaluate(engine(), [row("red", "red"), *rows], SCHEMA)["colour"]
    assert [(c.label, c.answer, c.rows) for c in colour.confusions] == [
        ("blue", "red", 2),
        ("red", "green", 1),
    ]
    assert [mistake.line for mistake in colour.mistakes] == [3, 4, 2]


def test_abstaining_lowers_the_share_answered_and_leaves_accuracy_alone():
    rows = [row("red", "red"), row("red", "blue"), row({"red": 0.5}, "red"), row("red", "red")]
    report = evaluate(engine(output={"min_prob": 0.8}), rows, SCHEMA)
    assert report["colour"].accuracy.value == report.record_accuracy.value == 0.75
    assert report["colour"].selection.answered.value == report.records.answered.value == 0.75
    assert report["colour"].selection.error.value == pytest.approx(1 / 3)
    red = report["colour"].values[0]
    assert (red.value, red.labelled, red.given, red.wrong) == ("red", 3, 3, 1)


def test_a_field_is_measured_only_where_it_has_a_label():
    rows = [row("red", "red"), row("red", None), row("red", None, warm_label=None)]
    report = evaluate(engine(), rows, SCHEMA)
    assert (report.rows, report["colour"].rows, report["warm"].rows) == (2, 1, 2)


def test_labels_may_come_from_a_data_frame_and_a_field_with_none_is_named():
    report = evaluate(engine(), [row("red", np.nan, warm_label=np.True_)], SCHEMA)
    assert (report["warm"].accuracy.value, report.unlabelled) == (1, ("colour",))


def test_numbers_and_multi_selects_are_right_if_they_equal_their_label():
    schema = {"count": {"type": "integer"}, "tints": {"type": "multi", "choices": COLOURS}}
    scripted = ScriptedEngine({"count": 3, "tints": ["blue", "red"]})
    labels = [{"count": 3, "tints": ["red", "blue"]}, {"count": 4, "tints": ["red"]}]
    report = evaluate(scripted, [{"context": "a", "labels": each} for each in labels], schema)
    assert report["count"].accuracy.value == report["tints"].accuracy.value == 0.5
    with pytest.raises(PcdError, match=r"line 1: .*no number"):
        evaluate(scripted, [{"context": "a", "labels": {"count": "many"}}], schema)


def test_a_row_may_bring_its_own_schema():
    rows = [
        {"context": {"tool": a}, "labels": {"tool": a}, "schema": {"tool": spec}}
        for a, spec in ((a, {"type": "enum", "choices": [a, "stop"]}) for a in ("find", "send"))
    ]
    assert evaluate(engine(), rows)["tool"].accuracy.value == 1


def test_every_unknown_label_is_reported_with_its_lines_before_any_decision():
    rows = [row("red", "red"), row("red", "rad"), row("red", "rad") | {"line": 40}]
    scripted = engine()
    with pytest.raises(PcdError) as raised:
        evaluate(scripted, [*rows, row("red", "red", warm_label=7)], SCHEMA)
    assert 'lines 2, 40: colour has the unknown label "rad"; did you mean "red"' in str(
        raised.value
    )
    assert "line 4: warm has the unknown label 7" in str(raised.value)
    assert not scripted.contexts


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("rows.jsonl", "expected a list of labelled rows"),
        ([], "there are no rows"),
        (["text"], "line 1: expected a row"),
        ([{"context": "text"}], 'line 1: expected "labels"'),
        ([{"context": None, "labels": {}}], "line 1: a context is text"),
        ([{"context": "text", "labels": {"color": "red"}}], "no row has a label"),
    ],
)
def test_malformed_rows_are_refused(rows, message):
    with pytest.raises(PcdError, match=message):
        evaluate(engine(), rows, SCHEMA)


def test_the_json_and_the_terminal_show_the_same_figures(honest):
    assert json.loads(honest.to_json())["fields"]["warm"]["f1"]["value"] == honest["warm"].f1.value
    console = Console(width=80, record=True)
    console.print(honest)
    assert f"{honest['warm'].f1.value:.3f}" in console.export_text()


def test_the_page_has_plots_loads_nothing_and_keeps_users_text_as_text():
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)

        def handle_data(self, data):
            texts.append(data)

    tags, texts, markup = [], [], "<img src=x><script>"
    rows = [{"context": markup, "labels": {markup: "b"}}]
    schema = {markup: {"type": "enum", "choices": [markup, "b"]}}
    Page().feed(evaluate(ScriptedEngine({markup: markup}), rows, schema).to_html())
    assert tags.count("svg") == 2
    assert not {"img", "script", "link"} & {*tags}
    assert markup in texts
