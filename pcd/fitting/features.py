"""What heads read from a context: its embedding, and hidden states at a few layers."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from pcd.field import Field
from pcd.fitting.linear import Matrix
from pcd.job import Job
from pcd.runtime import Runtime, Task
from pcd.tree import CrownBuilder, Tree
from pcd.wording import question

EMBEDDING = "embedding"
# Plain text, since a chat template's turn markers would cost more tokens than a short context.
ANCHOR = "\nAnswer:"
# The mean covers this many tokens, at the end. Earlier ones are cached, and run in chunks.
MEAN_TOKENS = 256
_PREFIX_CHARACTERS = 800
_GENERAL_PREFIX = "Read the text and say in one word what it is about.\n\nText:\n"


def blocks_at(layers: Iterable[int]) -> list[str]:
    """The names of the features at these layers: the mean state, and the last token's."""
    return [f"{kind}@{layer}" for layer in layers for kind in ("mean", "last")]


def layer_of(block: str) -> int:
    return 0 if block == EMBEDDING else int(block.partition("@")[2])


def prefix_for(fields: Sequence[Field]) -> str:
    """Tells the model what to look for. It is cached, so it costs no request anything."""
    for options in (True, False):
        asked = "".join(_asking(field, options) for field in fields)
        if len(asked) <= _PREFIX_CHARACTERS:
            return f"Read the text and answer the question about it.\n{asked}\n\nText:\n"
    return _GENERAL_PREFIX


def _asking(field: Field, options: bool) -> str:
    texts = [choice.text for choice in field.options]
    if field.type != "score":
        texts = ["Yes", "No"] if field.type == "boolean" else sorted(texts)
    listed = f"\nOptions: {', '.join(texts)}" if options else ""
    return f"\nQuestion: {question(field)}{listed}"


class FeatureReader:
    """Runs the model no deeper than `blocks` need, and not at all for the embedding alone."""

    def __init__(
        self, runtime: Runtime, prefix: str, blocks: Collection[str], owners: Iterable[str]
    ) -> None:
        tokenizer = runtime.prompt.tokenizer
        # Some models need their first token, which the stock tokenizer adds to any text.
        self._prefix = (*tokenizer.stock.encode(""), *tokenizer.encode(prefix))
        self._anchor = tokenizer.encode(ANCHOR)
        self._embedder = runtime.embedder if EMBEDDING in blocks else None
        self._states = sorted(set(blocks) - {EMBEDDING})
        self._owners = tuple(owners)

    def read(self, task: Task) -> Job[dict[str, Matrix]]:
        features: dict[str, Matrix] = {}
        if self._states:
            (reading,) = yield [self._tree(task)]
            states = (state.mean(axis=0, dtype=np.float32) for state in reading.states)
            features.update(zip(self._states, states, strict=True))
        if self._embedder:
            task.tally.embedder_calls += 1
            features[EMBEDDING] = self._embedder.embed([task.context.text])[0]
        return features

    def _tree(self, task: Task) -> Tree:
        builder = CrownBuilder()
        last = builder.add((*task.tokens[-MEAN_TOKENS:], *self._anchor))
        for block in self._states:
            nodes = range(last + 1) if block.startswith("mean") else [last]
            builder.ask_state(nodes, layer_of(block))
        return Tree((*self._prefix, *task.tokens[:-MEAN_TOKENS]), builder.build(), self._owners)
