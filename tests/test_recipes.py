import pytest

from pcd import Config
from pcd.calibration.corpus import task_probes
from pcd.evaluation.examples import read_examples
from pcd.prompt.context import as_context
from pcd.tables.labelled import read_labelled
from tests.conftest import ROOT


@pytest.mark.parametrize(
    "name", ["grounding", "injection", "policy_gate", "progress", "relevance", "router"]
)
def test_a_recipes_samples_label_every_choice_and_are_no_probes(name):
    schema = Config.read(ROOT / f"configs/recipes/{name}.toml").fields
    examples = read_examples(read_labelled(ROOT / f"configs/recipes/{name}.jsonl", schema), schema)
    for field in schema.fields.values():
        assert {e.labels[field.name] for e in examples} == {c.value for c in field.options}
    probes = {as_context(probe.context).text for probe in task_probes(None)}
    assert probes.isdisjoint(example.context.text for example in examples)
