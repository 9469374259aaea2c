"""Users' own proposers: how they are found, what they see, and how they are blamed."""

import math
import re
import sys

import pytest

from pcd import Candidate, Config, Proposal
from pcd.errors import PluginError
from pcd.testing import ScriptedEngine, check_proposer
from tests.conftest import ROOT

PLUGIN = """
from pcd import Candidate, Proposal

class Sizes:
    def __init__(self, largest=2):
        self.sizes = range(1, largest + 1)

    def propose(self, field, context):
        return Proposal(map(Candidate, self.sizes))

class NoProposer:
    pass
"""
DIFF = (ROOT / "configs/samples/code_review/login.diff").read_text()


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    """A folder with an installed distribution that declares an entry point."""
    (tmp_path / "sizes_plugin.py").write_text(PLUGIN)
    (tmp_path / "broken_plugin.py").write_text("import its_absent_dependency")
    (info := tmp_path / "sizes-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: sizes\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[pcd.proposers]\nsizes = sizes_plugin:Sizes\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("sizes_plugin", None)


class Fixed:
    def __init__(self, proposal, static=False):
        self.proposal, self.static, self.seen = proposal, static, []

    def propose(self, field, context):
        self.seen.append(context.original)
        if isinstance(self.proposal, Exception):
            raise self.proposal
        return self.proposal


def field(proposer, **keys):
    return {"size": {"type": "enum", "proposer": proposer, **keys}}


@pytest.mark.parametrize("name", ["sizes_plugin.Sizes", "sizes_plugin:Sizes", "sizes"])
def test_a_proposer_is_found_by_path_or_entry_point_and_takes_arguments(plugins, tiny_engine, name):
    decision = tiny_engine.decide("text", field(name, proposer_args={"largest": 3}))
    assert set(decision["size"].probs) == {1, 2, 3}


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("size", {}, 'no proposer is named "size"; did you mean "sizes"?'),
        ("absent.Sizes", {}, 'no module is named "absent"'),
        ("broken_plugin.Sizes", {}, "importing broken_plugin failed: No module named 'its_absent"),
        ("sizes_plugin.Size", {}, 'sizes_plugin has no class "Size"; did you mean "Sizes"?'),
        ("sizes_plugin.NoProposer", {}, '"sizes_plugin.NoProposer" is not a proposer'),
        ("sizes", {"larges": 3}, 'Sizes takes no "larges"; did you mean "largest"?'),
        ("sizes", {"largest": "3"}, "cannot make a Sizes"),
    ],
)
def test_each_way_of_not_finding_a_proposer_has_its_own_error(plugins, name, arguments, message):
    with pytest.raises(PluginError, match=re.escape(f"fields.size.proposer: {message}")):
        ScriptedEngine({}).decide("text", field(name, proposer_args=arguments))


def test_a_proposer_sees_the_callers_own_object(tiny_engine):
    proposer, context = Fixed(Proposal([Candidate("a"), Candidate("b")])), {"order": 7}
    tiny_engine.decide(context, field(proposer))
    assert proposer.seen[0] is context


def test_a_constructor_can_ask_for_the_engines_tokenizer(tiny_engine):
    class Tokens:
        def __init__(self, tokenizer):
            self._encode = tokenizer.encode

        def propose(self, field, context):
            return Proposal([Candidate(len(self._encode(context.text)))])

    assert tiny_engine.decide("one two three", field(Tokens)).values == {"size": 3}


def test_a_static_proposer_is_asked_once(tiny_engine):
    proposer = Fixed(Proposal([Candidate("a"), Candidate("b")]), static=True)
    tiny_engine.decide_many(["one", "two", "three"], field(proposer))
    assert len(proposer.seen) == 1


def test_without_candidates_a_field_abstains_and_needs_no_pass(tiny_engine):
    decision = tiny_engine.decide("text", field(Fixed(Proposal([])), fallback="none"))
    assert decision.values == {"size": "none"}
    assert decision["size"].abstained
    assert decision.stats.forward_passes == 0


def test_a_prior_is_added_to_the_models_log_odds(tiny_engine):
    def odds(prior):
        proposer = Fixed(Proposal([Candidate("a", prior=prior), Candidate("b")]))
        probs = tiny_engine.decide("text", field(proposer))["size"].probs
        return probs["a"] / probs["b"]

    assert odds(math.log(3)) == pytest.approx(3 * odds(0), rel=1e-3)


def test_a_full_contrast_cancels_on_an_empty_context(tiny_engine):
    proposer = Fixed(Proposal([Candidate("a"), Candidate("b")], contrast=1.0))
    assert tiny_engine.decide("", field(proposer))["size"].prob == pytest.approx(0.5, abs=1e-4)


def test_candidates_that_change_leave_the_context_cached(tiny_engine):
    text = "A long context. " * 40
    _, second = (
        tiny_engine.decide(text, field(Fixed(Proposal(map(Candidate, values)))))
        for values in ("ab", "xyz")
    )
    assert second.stats.tokens_computed < 40


@pytest.mark.parametrize(
    ("proposal", "message"),
    [
        (KeyError("diff"), "raised KeyError: 'diff'"),
        (["a"], "returned a list, not a Proposal"),
        (Proposal(["a"]), 'offered "a", not a Candidate'),
        (Proposal([Candidate("a"), Candidate("a")]), 'offered "a" twice'),
        (Proposal([Candidate("z")]), 'offered "z", which is not among the field\'s choices'),
        (Proposal([Candidate(("a",))]), "offered a tuple, which is no JSON string"),
        (Proposal([Candidate("a", ("",))]), 'gave "a" a spelling that is empty'),
        (Proposal([Candidate("a", prior=math.nan)]), 'gave "a" a prior that is not a finite'),
        (Proposal([], weight=-1), "gave a weight that is not a finite number"),
        (Proposal([], tail=3), "gave a lead or a tail that is not a string"),
        (Proposal(map(Candidate, "ab"), layout="boolean"), 'named the layout "boolean", which'),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_a_proposer_that_breaks_the_contract_is_blamed_by_name(proposal, message):
    with pytest.raises(PluginError, match=re.escape(f"fields.size: Fixed {message}")):
        ScriptedEngine({}).decide("text", field(Fixed(proposal), choices=["a", "b"]))


@pytest.fixture
def review(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Config.read(ROOT / "configs/code_review.toml").fields


def test_the_example_plugin_offers_the_files_of_each_diff(review, tiny_engine):
    text, record, empty = tiny_engine.decide_many([DIFF, {"diff": DIFF}, "no diff"], review)
    for decision in (text, record):
        assert set(decision["riskiest_file"].probs) == {"README.md", "shop/login.py"}
        assert decision.stats.forward_passes == 1
    assert empty["riskiest_file"].abstained


def test_the_example_plugin_keeps_the_contract_and_names_added_and_deleted_files(review):
    from diff_files import DiffFileProposer

    diff = (
        "--- a/old name.sql\t2024-03-01\n+++ /dev/null\n@@ -1 +0,0 @@\n--- a comment\n"
        "--- /dev/null\r\n+++ b/new.py\r\n@@ -0,0 +1 @@\r\n+pass\r\n"
    )
    proposal, *_ = check_proposer(DiffFileProposer(), [diff, DIFF, {}])
    assert [candidate.value for candidate in proposal.candidates] == ["new.py", "old name.sql"]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"contrast": math.nan}, "a contrast that is not a finite number"),
        ({"contrast": "1"}, "a contrast that is not a finite number"),
        ({"left_out": {3: math.nan}}, "a prior that is not a finite number"),
        ({"left_out": {math.nan: 0.0}}, "a left_out that is no table"),
        ({"left_out": None}, "a left_out that is no table"),
        ({"separator": None}, "a separator that is not a string"),
        ({"layout": "enums"}, 'unknown layout "enums"; did you mean "enum"'),
    ],
)
def test_a_bad_setting_of_a_proposal_names_the_proposer_and_the_field(tiny_engine, parts, message):
    proposer = Fixed(Proposal([Candidate(1), Candidate(2)], **parts))
    with pytest.raises(PluginError, match=rf"fields\.size: Fixed .*{message}"):
        tiny_engine.decide("text", field(proposer))


def test_a_dictionary_with_a_proposer_object_is_compiled_once(tiny_engine):
    first, second = (Fixed(Proposal([Candidate(size)]), static=True) for size in (1, 2))
    sizes = [tiny_engine.decide("text", field(p))["size"].value for p in (first, second) * 2]
    assert sizes == [1, 2, 1, 2]
    assert len(first.seen) == len(second.seen) == 1
    assert tiny_engine.decide("text", field(first, path=["moved"])).values == {"moved": 1}


def test_a_schema_that_is_compiled_once_keeps_no_list_of_the_callers():
    class Names:
        def __init__(self, names):
            self.names = names

        def propose(self, field, context):
            return Proposal(map(Candidate, self.names))

    engine, names = ScriptedEngine({"size": "a"}), ["a", "b"]
    engine.decide("text", field(Names, proposer_args={"names": names}))
    names.append("later")
    again = engine.decide("text", field(Names, proposer_args={"names": ["a", "b"]}))
    assert set(again["size"].probs) == {"a", "b"}
