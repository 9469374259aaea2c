from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from pcd.cache.suffix import SuffixCache, SuffixTree

tokens = st.lists(st.integers(0, 2), min_size=1, max_size=12).map(tuple)


def followers(sequences, run):
    """The oracle: what comes after each occurrence of `run`, with None at a sequence's end."""
    return Counter(
        (*sequence, None)[i + len(run)]
        for sequence in sequences
        for i in range(len(sequence) - len(run) + 1)
        if sequence[i : i + len(run)] == run
    )


@settings(max_examples=200)
@given(st.lists(tokens, min_size=1, max_size=6), tokens, st.integers(1, 6))
def test_matches_and_counts_agree_with_brute_force_under_eviction(outputs, pattern, capacity):
    cache = SuffixCache(max_outputs=capacity, max_tokens=1000)
    for output in outputs:
        cache.add("a", output)
    counts = {n: followers(outputs[-capacity:], pattern[-n:]) for n in range(1, len(pattern) + 1)}
    expected = [n for n in counts if counts[n].total() > counts.get(n + 1, Counter()).total()]
    found = cache.tree("a").matches(pattern)
    assert [length for length, _ in found] == expected[::-1]
    for length, node in found:
        assert node.count == counts[length].total()
        children = {token: child.count for token, child in node.children().items()}
        assert children == {t: n for t, n in counts[length].items() if t is not None}


def test_the_end_of_a_growing_sequence_does_not_match_itself():
    tree = SuffixTree()
    tree.extend((1, 2, 3))
    assert tree.matches((2, 3)) == []
    tree.extend((4, 2, 3))
    ((length, node),) = tree.matches((2, 3))
    assert (length, list(node.children())) == (2, [4])


def test_the_cache_is_bounded_in_tokens_and_forgets_the_oldest_of_any_caller():
    cache = SuffixCache(max_outputs=100, max_tokens=10)
    for caller in range(50):
        cache.add(str(caller), (caller, 1, 2, 3))
    assert (len(cache), cache.tokens) == (2, 8)
    assert [caller for caller in range(50) if cache.tree(str(caller))] == [48, 49]
