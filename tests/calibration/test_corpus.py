import tomllib
from collections import defaultdict

import pytest

from pcd.calibration import corpus
from pcd.calibration.terms import FITTED
from pcd.proposers.registry import usual_layout


@pytest.mark.parametrize("layout", FITTED)
def test_every_label_is_a_value_of_its_field(layout):
    for probe in corpus.probes_for(layout, thorough=True):
        for field, label in probe.labels.items():
            assert label in [choice.value for choice in field.options], probe.context


def test_each_layout_has_task_probes_of_valid_labels_and_booleans_of_many_kinds():
    kinds = defaultdict(set)
    for probe in corpus.task_probes(None):
        for field, label in probe.labels.items():
            assert label in [choice.value for choice in field.options], probe.context
            kinds[usual_layout(field)].add(probe.group)
    assert kinds.keys() == FITTED.keys()
    assert len(kinds["boolean"]) >= 7


def test_rows_name_only_flags_of_their_set():
    for table in tomllib.loads((corpus._FOLDER / "flags.toml").read_text("utf-8"))["sets"]:
        for text, *lists in table["rows"]:
            assert {name for names in lists for name in names} <= table["flags"].keys(), text


def test_the_quick_sample_is_fixed_and_has_both_kinds_of_boolean():
    first, second = (corpus.probes_for("boolean", thorough=False) for _ in range(2))
    assert [probe.context for probe in first] == [probe.context for probe in second]
    assert 10 < sum(len(probe.labels) == 1 for probe in first) < len(first) - 10


def test_no_probe_is_a_row_of_the_public_sets(shared_data):
    """But for stock phrases of up to five words, which any two writers may share."""
    public = "".join(file.read_text("utf-8") for file in shared_data.glob("*/*.jsonl")).casefold()
    texts = {
        probe.context for layout in FITTED for probe in corpus.probes_for(layout, thorough=True)
    }
    for probe in corpus.task_probes(None):
        parts = probe.context.values() if isinstance(probe.context, dict) else [probe.context]
        texts |= {part for part in parts if isinstance(part, str)}
    assert not [
        text for text in texts if len(text.split()) > 5 and f'"{text.casefold()}"' in public
    ]
