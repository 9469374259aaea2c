"""Shows what a decision would compute, in words."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from pcd.cache.prefix import PrefixCache, Scope
from pcd.job import Job
from pcd.runtime import Runtime
from pcd.schema import StructuredSchema
from pcd.tokenizer import ChatTokenizer
from pcd.tokens import shared_length
from pcd.tree import Crown, Tree


@attrs.frozen
class Twig:
    """An unbranched run of a crown."""

    text: str
    tokens: int
    choices: tuple[str, ...]
    """The tokens that the model picks among after it."""
    children: tuple["Twig", ...]


@attrs.frozen(eq=False)
class ExplainedTree:
    tree: Tree
    prompt: str
    """The stem, less the prefix that all trees share."""
    cached: int
    """How many of the stem's tokens the cache holds now."""
    twigs: tuple[Twig, ...]


@attrs.frozen
class FieldCost:
    """The tokens that a field takes when it is asked alone. Together, fields share some."""

    name: str
    stem: int
    """After the prefix: the context, and any lead before it."""
    crown: int


@attrs.frozen
class Explanation:
    prefix: str
    prefix_tokens: int
    trees: tuple[ExplainedTree, ...]
    costs: tuple[FieldCost, ...]


def explain(
    solve: Callable[[StructuredSchema], Job[Any]],
    schema: StructuredSchema,
    runtime: Runtime,
    cache: PrefixCache,
    namespace: str,
) -> Job[Explanation]:
    """A job that asks nothing of the model. It is one so that it runs on the worker thread."""
    yield []
    tokenizer, prefix = runtime.prompt.tokenizer, runtime.prompt.prefix
    trees = tuple(
        ExplainedTree(
            tree,
            tokenizer.decode(tree.stem[shared_length(tree.stem, prefix) :]),
            cache.cached_length(Scope(namespace, tree.layers(runtime.model.layers)), tree.stem),
            _twigs(tree.crown, tokenizer),
        )
        for tree in next(solve(schema), [])
    )
    costs = []
    for name in schema.fields:
        own = next(solve(schema.only([name])), [])
        stem = max((len(t.stem) - shared_length(t.stem, prefix) for t in own), default=0)
        costs.append(FieldCost(name, stem, sum(len(tree.crown) for tree in own)))
    return Explanation(tokenizer.decode(prefix), len(prefix), trees, tuple(costs))


def _twigs(crown: Crown, tokenizer: ChatTokenizer) -> tuple[Twig, ...]:
    def below(node: int) -> list[int]:
        found = crown.ancestry[:, node] & (crown.depths == crown.depths[node] + 1)
        return np.flatnonzero(found).tolist()

    def twig(first: int) -> Twig:
        run = [first]
        while len(children := below(run[-1])) == 1 and run[-1] not in crown.edge_nodes:
            run += children
        choices = crown.edge_tokens[crown.edge_nodes == run[-1]].tolist()
        return Twig(
            tokenizer.decode(crown.tokens[run].tolist()),
            len(run),
            tuple(tokenizer.decode([token]) for token in choices),
            tuple(map(twig, children)),
        )

    return tuple(map(twig, np.flatnonzero(crown.depths == 0).tolist()))
