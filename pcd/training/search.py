"""Trains every field's head, and finds how deep the model must run for them."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from pcd.fitted.model import EMBEDDING, Matrix, Scaler, layer_of
from pcd.fitted.solver import FeatureReader, blocks_at, prefix_for
from pcd.training.dataset import MIN_LABELS, Column
from pcd.training.extract import FeatureExtractor, as_examples
from pcd.training.heads import HELD_OUT_ROWS, Block, Expert, Head, Target
from pcd.training.selection import shallowest_heads

# The last layers serve the next token, and say less about the text than these do.
_DEPTH_SHARES = (0.25, 0.5, 0.75)
SEARCH_ROWS = 2000


@attrs.frozen(eq=False)
class Heads:
    prefix: str
    scalers: Mapping[str, Scaler]
    by_column: Mapping[Column, Head]


def train_heads(extractor: FeatureExtractor, columns: Sequence[Column]) -> Heads:
    """The depth is chosen on the first rows, so that the rest run no deeper than that."""
    runtime, examples = extractor.runtime, extractor.examples
    shares = _DEPTH_SHARES if runtime.capabilities.hidden_states else ()
    if not (columns and (shares or runtime.embedder)):
        return Heads("", {}, {})
    prefix = prefix_for([column.field for column in columns])
    layers = sorted({max(1, round(runtime.model.layers * share)) for share in shares})
    blocks = [EMBEDDING] * bool(runtime.embedder) + blocks_at(layers)
    names = [column.field.name for column in columns]
    texts = list(dict.fromkeys(text for column in columns for text, _ in column.texts))
    first = as_examples(texts, examples[0].schema) + examples[:SEARCH_ROWS]
    features = extractor.features(
        FeatureReader(runtime, prefix, blocks, names), first, "Reading rows"
    )
    if rest := examples[SEARCH_ROWS:]:
        searched = (Column.of(column.field, examples[:SEARCH_ROWS]) for column in columns)
        if voters := [c for c in searched if c.takes_head and len(c.rows) >= MIN_LABELS]:
            depth, _, _ = _train(extractor, features, texts, voters, "Choosing a layer")
            blocks = [block for block in blocks if layer_of(block) <= depth]
        more = extractor.features(
            FeatureReader(runtime, prefix, blocks, names), rest, "Reading more"
        )
        features = {block: np.concatenate([features[block], more.pop(block)]) for block in blocks}
    _, scalers, heads = _train(extractor, features, texts, columns, "Training heads")
    return Heads(prefix, scalers, heads)


def _train(
    extractor: FeatureExtractor,
    features: Mapping[str, Matrix],
    texts: list[str],
    columns: Sequence[Column],
    step: str,
) -> tuple[int, dict[str, Scaler], dict[Column, Head]]:
    """The rows of `features` are `texts`, then the examples."""
    places = {text: row for row, text in enumerate(texts)}
    targets = {column: _target(column, places) for column in columns}
    scalers = {name: Scaler.of(matrix[len(texts) :]) for name, matrix in features.items()}
    experts: dict[Column, list[Expert]] = {column: [] for column in columns}
    done = 0
    for name, matrix in features.items():
        block = Block(name, scalers[name](matrix))
        for column, target in targets.items():
            experts[column] += block.experts(target)
            if extractor.progress:
                extractor.progress(step, done := done + 1, len(features) * len(targets))
    depth, heads = shallowest_heads(experts, sorted(set(map(layer_of, features))))
    return depth, scalers, heads


def _target(column: Column, places: Mapping[str, int]) -> Target:
    texts = column.texts
    return Target(
        rows=np.array([*(column.rows + len(places)), *(places[text] for text, _ in texts)]),
        labels=np.array([*column.labels, *(label for _, label in texts)]),
        scored=min(len(column.rows), HELD_OUT_ROWS),
        ordered=column.field.type == "score",
    )
