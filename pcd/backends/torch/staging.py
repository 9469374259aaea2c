"""Moves a pass to the device in one transfer, and its results back in another."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray

from pcd.backends.base import Query
from pcd.forest import Forest
from pcd.tokens import Floats, Ints

# GPU attention kernels want the rows of a mask aligned to this.
_LEAST_STEP = 16
_STEPS_A_DOUBLING = 8


@attrs.frozen(eq=False)
class Inputs:
    """A forest and its query, on the device."""

    tokens: torch.Tensor
    positions: torch.Tensor
    slots: torch.Tensor
    read_rows: torch.Tensor
    candidates: torch.Tensor
    state_rows: dict[int, torch.Tensor]


@attrs.frozen(eq=False)
class WholeSight:
    """What all rows attend to: `hidden` has a column for each of `slots`."""

    slots: torch.Tensor
    positions: torch.Tensor
    hidden: torch.Tensor


def bucket(size: int) -> int:
    """Rounds up by at most an eighth, or to a multiple of 16, so that few shapes ever occur."""
    step = max(_LEAST_STEP, (1 << size.bit_length()) // (2 * _STEPS_A_DOUBLING))
    return -(-size // step) * step


def stage(forest: Forest, query: Query) -> Inputs:
    """For a CPU, which needs no transfer and pays in full for any padding."""
    arrays = [forest.tokens, forest.positions, forest.slots, *_asked(query)]
    return _inputs(query, [torch.from_numpy(array) for array in arrays])


def stage_bucketed(forest: Forest, query: Query, device: torch.device) -> tuple[Inputs, WholeSight]:
    """Padding repeats the last row, which so writes its own slot again, and hides extra columns."""
    sight = forest.whole_sight()
    hidden = np.ones([bucket(size) for size in sight.mask.shape], dtype=bool)
    hidden[: len(sight.mask), : len(sight.slots)] = ~sight.mask
    hidden[len(sight.mask) :] = hidden[len(sight.mask) - 1]
    rows = map(_padded, (forest.tokens, forest.positions, forest.slots))
    columns = map(_padded, (sight.slots, forest.positions_of(sight.slots)))
    tensors = _upload([*rows, *_asked(query), *columns, hidden], device)
    return _inputs(query, tensors[:-3]), WholeSight(*tensors[-3:])


def download(tensors: Sequence[torch.Tensor]) -> list[Floats]:
    flat = torch.cat([tensor.float().flatten() for tensor in tensors]).cpu().numpy()
    bounds = pairwise(accumulate((tensor.numel() for tensor in tensors), initial=0))
    return [
        flat[start:end].reshape(t.shape) for t, (start, end) in zip(tensors, bounds, strict=True)
    ]


def _asked(query: Query) -> list[Ints]:
    return [query.rows, query.tokens, *query.states.values()]


def _inputs(query: Query, tensors: Sequence[torch.Tensor]) -> Inputs:
    tokens, positions, slots, read_rows, candidates, *states = tensors
    state_rows = dict(zip(query.states, states, strict=True))
    return Inputs(tokens, positions, slots, read_rows, candidates, state_rows)


def _padded(array: Ints) -> Ints:
    return array.take(np.arange(bucket(len(array))), mode="clip")


def _upload(arrays: Sequence[NDArray[Any]], device: torch.device) -> list[torch.Tensor]:
    """Wider types must come first, so that each array starts on a multiple of its own width."""
    raw = np.concatenate([array.reshape(-1).view(np.uint8) for array in arrays])
    parts = torch.from_numpy(raw).to(device).split([array.nbytes for array in arrays])
    return [
        part.view(torch.from_numpy(array).dtype).view(array.shape)
        for part, array in zip(parts, arrays, strict=True)
    ]
