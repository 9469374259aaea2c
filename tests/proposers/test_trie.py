import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcd.core.verifier import log_softmax_groups
from pcd.proposers.trie import Branch, TokenTrie
from pcd.tokens import ints
from tests.reference import choice_probs

END = 9


class Arbitrary:
    def logits(self, tokens):
        return np.random.default_rng([len(tokens), *tokens]).normal(size=END + 1)


def test_only_the_points_where_candidates_part_are_asked_about():
    trie = TokenTrie.build((7,), [[(1, 2, 3, 4, END)], [(1, 2, 3, 5, 6, END)], [(1, 8, END)]])
    assert trie.trunk == (7, 1)
    assert set(trie.branches) == {Branch((), (2, 8)), Branch((2, 3), (4, 5))}


@given(st.sets(st.lists(st.integers(0, 2), max_size=5).map(tuple), min_size=2, max_size=12))
def test_a_candidate_scores_the_product_of_the_softmaxes_along_its_path(bodies):
    paths, model = [(*body, END) for body in sorted(bodies, key=hash)], Arbitrary()
    trie = TokenTrie.build((7,), [[path] for path in paths])
    logits = [model.logits(trie.trunk + b.path)[list(b.tokens)] for b in trie.branches]
    starts = ints(np.cumsum([0, *map(len, logits[:-1])]))
    found = np.exp(trie.score(log_softmax_groups(np.concatenate(logits), starts)))
    assert found == pytest.approx(choice_probs(model, (7,), paths))
    assert found.sum() == pytest.approx(1)
