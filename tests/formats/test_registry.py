"""Users' own prompt formats: how they are found, what they decide, and how they are blamed."""

import sys

import attrs
import pytest

from pcd import Engine
from pcd.errors import PluginError
from pcd.formats import ChatFormat, Question
from tests.engines import load

SCHEMA = {"team": {"type": "enum", "choices": ["sales", "billing"]}}


class Numbered(ChatFormat):
    def ask(self, field, proposal):
        numbered = [f"{n}) {name}" for n, (name, _) in enumerate(proposal.options, 1)]
        return [Question([[text[0]] for text in numbered], turn=" ".join(numbered))]


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (info := tmp_path / "numbers-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: numbers\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[pcd.prompt_formats]\nnumbered = own_format:Numbered\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "own_format", sys.modules[__name__])


@pytest.mark.parametrize("name", ["own_format.Numbered", "numbered"])
def test_a_format_is_found_by_path_or_entry_point_and_says_which_tokens_answer(tiny_model, name):
    engine = load(tiny_model, prompt_format=name)
    [[segment]] = [query.segments for query in engine.explain("text", SCHEMA).queries]
    assert segment.text.startswith("1) billing 2) sales")
    assert segment.choices == ("1", "2")
    assert set(engine.decide("text", SCHEMA)["team"].probs) == {"sales", "billing"}


@pytest.mark.parametrize(
    ("name", "message"),
    [("caht", 'did you mean "chat"'), ("builtins.object", "is not a prompt format")],
)
def test_a_bad_name_is_reported_before_the_model_is_looked_for(name, message):
    with pytest.raises(PluginError, match=message):
        Engine.load("./absent", prompt_format=name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda q: [], "at least one Question"),
        (lambda q: [attrs.evolve(q, answers=["1", "2"])], "each candidate a list of answers"),
        (lambda q: [attrs.evolve(q, turn=None)], "not a string"),
        (lambda q: [attrs.evolve(q, weight=float("nan"))], "not finite"),
        (lambda q: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_a_broken_format_is_named_with_the_field(tiny_model, monkeypatch, change, message):
    ask = Numbered.ask
    monkeypatch.setattr(Numbered, "ask", lambda *args: change(*ask(*args)))
    with pytest.raises(PluginError, match=rf"fields\.team: Numbered .*{message}"):
        load(tiny_model, prompt_format="numbered").decide("text", SCHEMA)


def test_a_bias_that_is_no_number_is_blamed(tiny_model, monkeypatch):
    monkeypatch.setattr(Numbered, "bias", lambda *_: [float("nan"), 0.0])
    with pytest.raises(PluginError, match=r"fields\.team: Numbered .* finite bias"):
        load(tiny_model, prompt_format="numbered").decide("text", SCHEMA)
