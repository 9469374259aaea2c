"""Attention over a forest, on keys and values that live in one pool of slots."""

from typing import Any

import attrs
import numpy as np
import torch

from pcd.forest import Block, Forest, Sight
from pcd.tokens import join

# A shorter run of slots is cheaper to copy than to attend to in a call of its own.
_SPAN_SLOTS = 64


class KVPool:
    """For each layer, keys and values of shape [1, heads, slots, size]."""

    def __init__(self) -> None:
        self._stores: dict[tuple[int, str], torch.Tensor] = {}

    @property
    def layers(self) -> int:
        return len(self._stores) // 2

    @property
    def slot_bytes(self) -> int:
        return sum(store[:, :, 0].nbytes for store in self._stores.values())

    def write(
        self, name: tuple[int, str], slots: torch.Tensor, new: torch.Tensor, size: int
    ) -> torch.Tensor:
        old = self._stores.get(name)
        if old is None or old.shape[2] < size:
            self._stores[name] = new.new_zeros(1, new.shape[1], size, new.shape[3])
            if old is not None:
                self._stores[name][:, :, : old.shape[2]] = old
        return self._stores[name].index_copy_(2, slots, new)


@attrs.frozen(eq=False)
class _Part:
    """Rows that see all of `spans`, which are read in place, and `slots` through a mask."""

    rows: slice
    spans: list[slice]
    slots: torch.Tensor
    mask: torch.Tensor


class ForestAttention:
    """The attention of one pass."""

    def __init__(self, forest: Forest, pool: KVPool, device: torch.device, dense: bool) -> None:
        """`dense` makes one masked call a layer, which suits a GPU. Otherwise, one a block."""
        self._forest, self._pool, self._device, self._dense = forest, pool, device, dense
        self._slots = torch.from_numpy(forest.slots).to(device)
        self._height = int(forest.positions.max()) + 1
        self._parts: dict[tuple[int | None, bool], list[_Part]] = {}

    def __call__(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float | None,
        window: int | None,
        softcap: float | None,
    ) -> torch.Tensor:
        keys = self._pool.write((layer, "keys"), self._slots, key, self._forest.storage)
        values = self._pool.write((layer, "values"), self._slots, value, self._forest.storage)
        plan = (window if window and window < self._height else None, softcap is None)
        if plan not in self._parts:
            self._parts[plan] = self._plan(*plan, query.dtype)
        outputs = [
            _attend(query[:, :, part.rows], keys, values, part, scale, softcap).transpose(1, 2)
            for part in self._parts[plan]
        ]
        return torch.cat(outputs, dim=1)

    def _plan(self, window: int | None, fused: bool, dtype: torch.dtype) -> list[_Part]:
        def part(sight: Sight, spans: list[slice]) -> _Part:
            hidden = torch.from_numpy(~sight.mask).to(self._device)
            mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
            return _Part(sight.rows, spans, torch.from_numpy(sight.slots).to(self._device), mask)

        forest = self._forest
        if self._dense:
            return [part(forest.whole_sight(window), [])]
        if window or not fused:
            return [part(forest.sight(block, window), []) for block in forest.blocks]
        splits = map(_split_spans, forest.blocks)
        return [part(forest.sight(rest), spans) for spans, rest in splits]


def _split_spans(block: Block) -> tuple[list[slice], Block]:
    """The long unbroken runs of the block's past, and the block without them."""
    past = np.sort(block.past)
    runs = np.split(past, np.flatnonzero(np.diff(past) != 1) + 1)
    spans = [slice(int(run[0]), int(run[-1]) + 1) for run in runs if len(run) >= _SPAN_SLOTS]
    return spans, attrs.evolve(block, past=join([run for run in runs if len(run) < _SPAN_SLOTS]))


def _attend(
    query: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    part: _Part,
    scale: float | None,
    softcap: float | None,
) -> torch.Tensor:
    key, value = keys.index_select(2, part.slots), values.index_select(2, part.slots)
    if softcap is not None:
        return _soft_capped(query, key, value, part.mask, scale, softcap)
    if not part.spans:
        return torch.nn.functional.scaled_dot_product_attention(
            query, key, value, part.mask, scale=scale, enable_gqa=True
        )
    # This kernel also returns each softmax's log-denominator, by which partial results merge.
    flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    results = [flash(query, key, value, attn_mask=part.mask, scale=scale)]
    results += [flash(query, keys[:, :, s], values[:, :, s], scale=scale) for s in part.spans]
    outputs, denominators = map(torch.stack, zip(*results, strict=True))
    return (outputs * denominators.softmax(dim=0).unsqueeze(-1)).sum(dim=0).to(query.dtype)


def _soft_capped(
    query: torch.Tensor, key: Any, value: Any, mask: torch.Tensor, scale: float | None, cap: float
) -> torch.Tensor:
    grouped = query.unflatten(1, (key.shape[1], -1))
    scores = grouped @ key.unsqueeze(2).mT * (scale or query.shape[-1] ** -0.5)
    weights = (torch.tanh(scores / cap) * cap + mask).softmax(dim=-1, dtype=torch.float32)
    return (weights.to(query.dtype) @ value.unsqueeze(2)).flatten(1, 2)
