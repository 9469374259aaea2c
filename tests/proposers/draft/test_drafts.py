import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcd.cache.suffix import SuffixTree
from pcd.config import DraftConfig
from pcd.proposers.draft.base import chain
from pcd.proposers.draft.ngram import NgramProposer
from pcd.proposers.draft.suffix import SuffixProposer, grow_draft


def tree_of(*sequences):
    tree = SuffixTree()
    for sequence in sequences:
        tree.add(tuple(sequence))
    return tree


def paths(draft, start=()):
    return [p for t, rest in draft.items() for p in [(*start, t), *paths(rest, (*start, t))]]


@settings(max_examples=200)
@given(
    st.lists(st.lists(st.integers(0, 2), max_size=6), min_size=1, max_size=8),
    st.integers(1, 8),
    st.sampled_from([0.0, 0.1, 0.5]),
)
def test_a_draft_holds_the_likeliest_continuations_that_brute_force_finds(endings, budget, least):
    ((_, root),) = tree_of(*([9, *ending] for ending in endings)).matches((9,))
    draft, score = grow_draft(root, budget, least)

    def prob(path):
        return sum(tuple(ending[: len(path)]) == path for ending in endings) / len(endings)

    every = {tuple(ending[:n]) for ending in endings for n in range(1, len(ending) + 1)}
    best = sorted((prob(path) for path in every if prob(path) >= least), reverse=True)[:budget]
    assert sorted(map(prob, paths(draft)), reverse=True) == best
    assert score == pytest.approx(sum(best))


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({}, 3),
        ({"max_spec_factor": 2.0}, 6),
        ({"max_spec_offset": 1.0}, 4),
        ({"max_spec_tokens": 2}, 2),
    ],
)
def test_the_budget_follows_the_length_of_the_match(settings, size):
    proposer = SuffixProposer(DraftConfig(**settings), (*range(20), 0, 1, 2), SuffixTree())
    assert proposer.propose(100) == chain(tuple(range(3, 3 + size)))


def test_only_the_suffix_proposer_drafts_from_earlier_outputs():
    earlier, config = tree_of([1, 2, 3], [1, 2, 4]), DraftConfig(prompt_lookup_min=1)
    assert SuffixProposer(config, (1, 2), earlier).propose(8) == {3: {}, 4: {}}
    assert NgramProposer(config, (1, 2), earlier).propose(8) == {}


def test_the_ngram_proposer_copies_from_a_match_that_is_long_enough():
    proposer = NgramProposer(DraftConfig(prompt_lookup_min=2), (1, 2, 3, 4, 5, 1), SuffixTree())
    assert proposer.propose(3) == {}
    proposer.accept((2,))
    assert proposer.propose(3) == chain((3, 4, 5))


def test_after_two_rejected_drafts_a_short_match_earns_none_until_one_is_accepted():
    proposer = SuffixProposer(DraftConfig(), (1, 2, 3, 4, 5, 6, 7, 1), SuffixTree())
    for token in (5, 3):
        assert proposer.propose(8)
        proposer.accept((token,))
    assert proposer.propose(8) == {}
    proposer.accept((4, 5))
    assert proposer.propose(8) == chain((6,))
    proposer.accept((6,))
    assert len(paths(proposer.propose(8))) == 4
