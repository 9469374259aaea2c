"""Attention over a forest, on keys and values that live in one pool of slots."""

import attrs
import numpy as np
import torch

from pcd.forest import Forest, Sight
from pcd.tokens import Ints

# Heads are taken a few at a time, so that their scores stay in the CPU's cache.
_SCORES_AT_ONCE = 1 << 20


class KVPool:
    """For each layer, keys and values of shape [heads, slots, size]."""

    def __init__(self) -> None:
        self._stores: dict[tuple[int, str], torch.Tensor] = {}

    @property
    def layers(self) -> int:
        return len(self._stores) // 2

    @property
    def slot_bytes(self) -> int:
        return sum(store[:, 0].nbytes for store in self._stores.values())

    def write(
        self, name: tuple[int, str], slots: torch.Tensor, new: torch.Tensor, size: int
    ) -> torch.Tensor:
        old = self._stores.get(name)
        if old is None or old.shape[1] < size:
            # No slot is read before it is written, so the system need not provide it until then.
            grown = new.new_empty(new.shape[0], size, new.shape[2])
            if old is not None:
                grown[:, : old.shape[1]] = old
            self._stores[name] = grown
        return self._stores[name].index_copy_(1, slots, new)


@attrs.frozen(eq=False)
class _Tile:
    """Rows that attend to `slots`. `mask` is added to the scores of the last of them."""

    rows: slice
    slots: torch.Tensor
    mask: torch.Tensor


class ForestAttention:
    """The attention of one pass."""

    def __init__(
        self, forest: Forest, pool: KVPool, device: torch.device, dense: bool, scores: torch.dtype
    ) -> None:
        """`dense` makes one fused call a layer, which suits a GPU.

        Otherwise it goes by tiles, and holds their `scores` in that type.
        """
        self._scores = scores
        self._forest, self._pool, self._device, self._dense = forest, pool, device, dense
        self._slots = torch.from_numpy(forest.slots).to(device)
        self._height = int(forest.positions.max()) + 1
        self._tiles: dict[int | None, list[_Tile]] = {}

    def __call__(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        *,
        scale: float | None,
        window: int | None,
        softcap: float | None,
        live: Ints | None,
    ) -> torch.Tensor:
        """Only the `live` rows of the result, or all if that is None, are sure to be computed."""
        keys = self._pool.write((layer, "keys"), self._slots, key[0], self._forest.storage)
        values = self._pool.write((layer, "values"), self._slots, value[0], self._forest.storage)
        window = window if window and window < self._height else None
        fused = self._dense and softcap is None
        if window not in self._tiles:
            self._tiles[window] = self._plan(window, query.dtype if fused else self._scores)
        tiles, scale = self._tiles[window], scale or query.shape[-1] ** -0.5
        if fused:
            seen = (store.index_select(1, tiles[0].slots)[None] for store in (keys, values))
            return torch.nn.functional.scaled_dot_product_attention(
                query, *seen, tiles[0].mask, scale=scale, enable_gqa=True
            ).transpose(1, 2)
        grouped = query[0].to(self._scores).unflatten(0, (len(keys), -1))
        output = query.new_zeros(query.shape[2], *grouped.shape[:2], values.shape[-1])
        for tile in tiles:
            if live is None or ((tile.rows.start <= live) & (live < tile.rows.stop)).any():
                _attend(tile, grouped, keys, values, scale, softcap, output.permute(1, 2, 0, 3))
        return output.flatten(1, 2)[None]

    def _plan(self, window: int | None, dtype: torch.dtype) -> list[_Tile]:
        def tile(sight: Sight, unmasked: int) -> _Tile:
            hidden = torch.from_numpy(~sight.mask[:, unmasked:]).to(self._device)
            mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
            return _Tile(sight.rows, torch.from_numpy(sight.slots).to(self._device), mask)

        if self._dense:
            return [tile(self._forest.whole_sight(window), 0)]
        sights = self._forest.tiles(window)
        return [tile(sight, int(np.argmin(sight.mask.all(axis=0)))) for sight in sights]


def _attend(
    tile: _Tile,
    query: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    scale: float,
    softcap: float | None,
    output: torch.Tensor,
) -> None:
    """`query` and `output` have the shape [key heads, query heads of each, rows, size].

    On a CPU, two matrix products take less than half the time of torch's fused kernel.
    """
    query, output = query[:, :, tile.rows], output[:, :, tile.rows]
    rows, masked = tile.mask.shape
    step = max(1, _SCORES_AT_ONCE // (query.shape[1] * rows * len(tile.slots)))
    for first in range(0, len(keys), step):
        heads = slice(first, first + step)
        queries, key = query[heads].flatten(1, 2), keys[heads].index_select(1, tile.slots)
        scores = torch.baddbmm(
            queries.new_empty(()), queries, key.to(query.dtype).mT, beta=0, alpha=scale
        )
        if softcap is not None:
            scores.div_(softcap).tanh_().mul_(softcap)
        scores.unflatten(1, (-1, rows))[..., -masked:].add_(tile.mask)
        weights = scores.softmax(dim=-1).to(values.dtype)
        mixed = torch.bmm(weights, values[heads].index_select(1, tile.slots))
        output[heads] = mixed.unflatten(1, (-1, rows))
