import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pcd.core.batch import ScheduledChunk, pack
from pcd.core.tree import TreeBuilder

paths = st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=40), max_size=8)
queries = st.lists(
    st.tuples(st.integers(0, 300), st.integers(1, 600), paths), min_size=1, max_size=3
)


@given(queries, st.none() | st.integers(1, 200))
def test_a_token_sees_its_ancestors_within_the_window_and_nothing_else(shapes, window):
    free = iter(np.random.default_rng(0).permutation(4000).tolist())
    chunks, lineages = [], []
    for cached, new, branches in shapes:
        builder, prefix = TreeBuilder(), [next(free) for _ in range(cached + new)]
        lineages += [prefix[: cached + at + 1] for at in range(new)]
        nodes = {}
        for path in branches:
            builder.add(path)
            for end in range(1, len(path) + 1):
                if (key := tuple(path[:end])) not in nodes:
                    nodes[key] = [*nodes.get(key[:-1], prefix), next(free)]
        lineages += nodes.values()
        slots = np.array([lineage[-1] for lineage in nodes.values()], dtype=int)
        tree = builder.build() if branches else None
        chunks.append(ScheduledChunk(np.array(prefix), (0,) * new, 4, tree, slots))

    batch = pack(chunks, 4000)
    assert batch.positions.tolist() == [len(lineage) - 1 for lineage in lineages]
    expected = [set(lineage[-window:] if window else lineage) for lineage in lineages]
    for views in (batch.tiles(window), [batch.dense_view(window)]):
        assert [set(s.slots[row].tolist()) for s in views for row in s.mask] == expected
