"""Decides which models a token tree scores rightly. The others are refused."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pcd.core.batch import ScheduledChunk, pack
from pcd.core.runner import LogitSelection, ModelRunner
from pcd.core.tree import TreeBuilder
from pcd.errors import ModelError
from pcd.tokens import Floats, Tokens, ints

TESTED_FAMILIES = frozenset({"gemma2", "gemma3_text", "llama", "qwen2", "qwen3", "smollm3"})
"""The test suite compares these with the stock model, so loading skips that check."""

_PREFIX: Tokens = (11, 23, 5, 42, 17, 8)
_PATHS: tuple[Tokens, ...] = ((31, 7, 19, 3), (31, 29, 2), (13, 37, 41, 6))
_TOKENS: Tokens = tuple(range(64))


def window_of(name: str, config: Mapping[str, Any], limit: int | None) -> int:
    """The positions that the model can take. Raises if its layers cannot run a token tree."""
    config = config.get("text_config") or config
    if odd := set(config.get("layer_types") or ()) - {"full_attention", "sliding_attention"}:
        raise refusal(name, f"it has layers of type {', '.join(sorted(odd))}")
    window = config.get("max_position_embeddings") or config.get("n_positions") or 2048
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if rope.get("rope_type", rope.get("type")) in ("longrope", "su"):
        # Further on, positions are scaled by the longest sequence, which others could change.
        key = "original_max_position_embeddings"
        window = config.get(key) or rope.get(key) or window
    return int(min(window, limit or window))


def stock_answers(logits_after: Callable[[Tokens], Floats]) -> Floats:
    """What the untouched model says on the check's paths, each run alone."""
    return np.stack([logits_after(_PREFIX + path)[: len(_TOKENS)] for path in _PATHS])


def check_against(expected: Floats, runner: ModelRunner) -> None:
    """Raises unless the paths, packed on a prefix that an earlier pass began, give `expected`."""
    builder, layers = TreeBuilder(), runner.info.layers
    ends = ints([builder.add(path) for path in _PATHS])
    tree, nothing = builder.build(), ints(())
    slots = np.arange(len(_PREFIX) + len(tree))
    first = ScheduledChunk(slots[:3], _PREFIX[:3], layers, None, nothing)
    second = ScheduledChunk(slots[: len(_PREFIX)], _PREFIX[3:], layers, tree, slots[len(_PREFIX) :])
    try:
        runner.forward(pack([first], len(slots)), LogitSelection(nothing, nothing, False, {}))
        selection = LogitSelection(ends + len(_PREFIX[3:]), ints(_TOKENS), False, {})
        found = runner.forward(pack([second], len(slots)), selection).logits
    except (AttributeError, TypeError, ValueError, IndexError, RuntimeError) as error:
        raise refusal(runner.info.name, "it cannot run a packed pass") from error
    # Measured against how much the paths differ, so that the scale of the logits cancels.
    spread = np.abs(expected - expected.mean(axis=0)).mean()
    exact = runner.info.dtype == "float32" and not runner.info.quantize
    tolerance = 0.01 if exact else 0.15
    if not np.abs(found - expected).mean() <= tolerance * spread:
        raise refusal(runner.info.name, "its packed and one-by-one results differ")


def refusal(name: str, reason: str) -> ModelError:
    return ModelError(
        f"{name} would be scored wrongly, since {reason}; use a model whose layers are all "
        "plain attention, such as SmolLM3, Llama, Qwen2.5, Qwen3 or Gemma"
    )
