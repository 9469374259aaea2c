"""How passes run on a GPU, as far as a CPU can show it."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from pcd.backends.torch.staging import bucket
from pcd.forest import Planting, pack
from pcd.tree import CrownBuilder
from pcd.verifier import verify
from tests.models import load

SCHEMA = {
    "urgent": {"type": "boolean"},
    "team": {"type": "enum", "choices": ["north east", "north west", "south"]},
}


class Transfers(TorchDispatchMode):
    """Counts copies between devices. The meta device has no data, so any other read raises."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        target = (kwargs or {}).get("device")
        if operation.overloadpacket is torch.ops.aten.to:
            target = next((a for a in args if isinstance(a, torch.device)), target)
            if target not in (None, args[0].device):
                self.seen.append(target.type)
                return torch.zeros(args[0].shape, dtype=args[0].dtype, device=target)
        flat = torch.utils._pytree.tree_leaves(args)
        devices = {a.device.type for a in flat if isinstance(a, torch.Tensor) and a.ndim}
        assert len(devices) < 2, f"{operation} moves an argument by itself"
        return operation(*args, **kwargs or {})


@given(st.integers(1, 200_000))
def test_a_bucket_wastes_little(size):
    assert size <= bucket(size) <= max(size + 15, size * 1.125)
    assert bucket(size) % 16 == 0
    assert bucket(bucket(size)) == bucket(size)


def test_a_full_budget_of_sizes_falls_into_few_buckets():
    assert len({bucket(size) for size in range(1, 2049)}) == 40


def test_padded_passes_have_few_shapes_and_change_no_answer(tiny_model):
    plain, padded = load(tiny_model), load(tiny_model)
    padded.backend.dense, widths = True, set()
    padded.backend._model.register_forward_pre_hook(
        lambda _, args, options: widths.add(options["input_ids"].shape[1]), with_kwargs=True
    )
    for count in range(1, 34):
        context = f"{count} " + "word " * count
        expected, got = (engine.decide(context, SCHEMA) for engine in (plain, padded))
        assert got.stats.tokens_computed == expected.stats.tokens_computed
        for name in SCHEMA:
            assert got[name].probs == pytest.approx(expected[name].probs, abs=1e-4)
    assert len(widths) <= 5


def test_a_pass_on_another_device_makes_one_transfer_each_way(tiny_model):
    backend = load(tiny_model, device="meta").backend
    builder = CrownBuilder()
    builder.ask_tokens(node := builder.add((40, 41)), (30, 31))
    builder.ask_vocabulary(node)
    builder.ask_state([node], layer=1)
    builder.ask_state([node], layer=3)
    forest = pack([Planting(np.arange(9), (50, 51), 4, builder.build(), np.array([9, 10]))], 11)
    with Transfers() as transfers:
        (reading,) = verify(backend, forest)
    assert transfers.seen == ["meta", "cpu"]
    assert [state.shape for state in reading.states] == [(1, 64), (1, 64)]


def test_another_device_gets_its_whole_cache_at_once(tiny_model):
    budget = {"max_bytes": 1 << 20}
    engine = load(tiny_model, device="meta", cache=budget)
    assert engine.cache.pool.size * engine.model.slot_bytes == budget["max_bytes"]
    assert load(tiny_model, cache=budget).cache.pool.size == 0
