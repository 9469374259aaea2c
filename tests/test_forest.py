import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pcd.forest import Planting, pack
from pcd.tree import CrownBuilder

paths = st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=40), max_size=8)
trees = st.lists(st.tuples(st.integers(0, 300), st.integers(1, 600), paths), min_size=1, max_size=3)


@given(trees, st.none() | st.integers(1, 200))
def test_a_token_sees_its_ancestors_within_the_window_and_nothing_else(shapes, window):
    free = iter(np.random.default_rng(0).permutation(4000).tolist())
    plantings, lineages = [], []
    for cached, new, branches in shapes:
        builder, stem = CrownBuilder(), [next(free) for _ in range(cached + new)]
        lineages += [stem[: cached + at + 1] for at in range(new)]
        nodes = {}
        for path in branches:
            builder.add(path)
            for end in range(1, len(path) + 1):
                if (key := tuple(path[:end])) not in nodes:
                    nodes[key] = [*nodes.get(key[:-1], stem), next(free)]
        lineages += nodes.values()
        slots = np.array([lineage[-1] for lineage in nodes.values()], dtype=int)
        crown = builder.build() if branches else None
        plantings.append(Planting(np.array(stem), (0,) * new, 4, crown, slots))

    forest = pack(plantings, 4000)
    assert forest.positions.tolist() == [len(lineage) - 1 for lineage in lineages]
    expected = [set(lineage[-window:] if window else lineage) for lineage in lineages]
    for sights in (forest.tiles(window), [forest.whole_sight(window)]):
        assert [set(s.slots[row].tolist()) for s in sights for row in s.mask] == expected
