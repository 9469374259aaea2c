"""The trees of one pass, packed into one sequence of tokens."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from pcd.tokens import Ints, Mask, Tokens, ints, join
from pcd.tree import Crown

# Attention skips what no row of a tile sees, so shorter tiles waste less and cost more calls.
_BLOCK_TOKENS = 256
_LEAST_TILE_TOKENS = 96


@attrs.frozen(eq=False)
class Block:
    """Consecutive rows that all see the same earlier tokens."""

    rows: slice
    past: Ints
    """The slots of those tokens. The one at index i has position i."""
    mask: Mask
    """What the rows see of each other."""


@attrs.frozen(eq=False)
class Sight:
    """All that some rows may attend to: `mask` has a column for each of `slots`."""

    rows: slice
    slots: Ints
    mask: Mask


@attrs.frozen(eq=False)
class Forest:
    tokens: Ints
    positions: Ints
    slots: Ints
    """Where each row's KV is written."""
    layers: Ints
    """How many layers each row needs."""
    blocks: tuple[Block, ...]
    crowns: tuple[tuple[Crown, int], ...]
    """Each crown, with its first row."""
    storage: int
    """How many slots the backend must have."""

    def sight(self, block: Block, window: int | None = None) -> Sight:
        """With a sliding `window`, a token sees only that many positions, its own included."""
        positions = self.positions[block.rows]
        first = 0 if window is None else max(0, len(block.past) - window + 1)
        past = block.past[first:]
        mask = np.hstack([np.ones((len(positions), len(past)), dtype=bool), block.mask])
        if window is not None:
            seen = join([np.arange(first, len(block.past)), positions])
            mask &= positions[:, None] - seen < window
        return Sight(block.rows, join([past, self.slots[block.rows]]), mask)

    def tiles(self, window: int | None = None) -> Iterator[Sight]:
        """The rows in short runs, each with only the slots that one of its rows sees."""
        for block in self.blocks:
            sight, first = self.sight(block, window), block.rows.start
            # Every tile reads the past again, which a long past makes the larger cost.
            count = -(-len(block.mask) // max(_LEAST_TILE_TOKENS, len(block.past) // 2))
            for mask in np.array_split(sight.mask, count):
                seen = mask.any(axis=0)
                yield Sight(slice(first, first + len(mask)), sight.slots[seen], mask[:, seen])
                first += len(mask)

    def whole_sight(self, window: int | None = None, slots: Ints | None = None) -> Sight:
        """One mask for all rows, over sorted `slots`; by default, over those that are seen."""
        sights = [self.sight(block, window) for block in self.blocks]
        if slots is None:
            slots = np.unique(join([sight.slots for sight in sights]))
        mask = np.zeros((len(self.tokens), len(slots)), dtype=bool)
        for sight in sights:
            mask[sight.rows, np.searchsorted(slots, sight.slots)] = sight.mask
        return Sight(slice(0, len(self.tokens)), slots, mask)

    def positions_of(self, slots: Ints) -> Ints:
        """The position of the token in each of `slots`, which rows of this forest see."""
        positions = np.empty(self.storage, dtype=self.positions.dtype)
        for block in self.blocks:
            positions[block.past] = np.arange(len(block.past))
        positions[self.slots] = self.positions
        return positions[slots]


@attrs.frozen(eq=False)
class Planting:
    """The part of one tree that a pass computes."""

    stem_slots: Ints
    """The slots of the stem so far. The last ones are for `new_tokens`."""
    new_tokens: Tokens
    layers: int
    crown: Crown | None
    """None while a long stem is still being filled in."""
    crown_slots: Ints

    def __len__(self) -> int:
        return len(self.new_tokens) + len(self.crown_slots)


def pack(plantings: Sequence[Planting], storage: int) -> Forest:
    tokens, positions, slots = [], [], []
    blocks: list[Block] = []
    crowns: list[tuple[Crown, int]] = []
    row = 0
    for planting in plantings:
        end = len(planting.stem_slots)
        start = end - len(planting.new_tokens)
        tokens.append(ints(planting.new_tokens))
        positions.append(np.arange(start, end))
        slots += [planting.stem_slots[start:], planting.crown_slots]
        if planting.crown:
            tokens.append(planting.crown.tokens)
            # Siblings share a position, so each continues its parent as if it were alone.
            positions.append(end + planting.crown.depths)
            crowns.append((planting.crown, row + end - start))
        for first in range(start, end, _BLOCK_TOKENS) or [start]:
            crown = planting.crown if first + _BLOCK_TOKENS >= end else None
            mask = _causal_mask(min(_BLOCK_TOKENS, end - first), crown)
            blocks.append(Block(slice(row, row + len(mask)), planting.stem_slots[:first], mask))
            row += len(mask)
    layers = np.repeat([p.layers for p in plantings], [len(p) for p in plantings])
    return Forest(
        join(tokens), join(positions), join(slots), layers, tuple(blocks), tuple(crowns), storage
    )


def _causal_mask(length: int, crown: Crown | None) -> Mask:
    mask = np.tri(length + len(crown or ()), dtype=bool)
    if crown:
        mask[length:, length:] = crown.ancestry
    return mask
