"""Shows what a decision would compute, in words."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from pcd.core.executor import Executor
from pcd.core.request import Job
from pcd.core.tree import TokenTree, TreeQuery
from pcd.decoding.runtime import RequestInputs
from pcd.prompt.template import Prompt
from pcd.prompt.tokenizer import ChatTokenizer
from pcd.schema import StructuredSchema
from pcd.tokens import shared_length


@attrs.frozen
class Segment:
    """An unbranched run of a tree."""

    text: str
    tokens: int
    choices: tuple[str, ...]
    """The tokens that the model picks among after it."""
    children: tuple["Segment", ...]


@attrs.frozen(eq=False)
class ExplainedQuery:
    query: TreeQuery
    prompt: str
    """Its prefix, less the instructions that all queries share."""
    cached: int
    """How many of the prefix's tokens the cache holds now."""
    segments: tuple[Segment, ...]


@attrs.frozen
class FieldCost:
    """The tokens that a field takes when it is asked alone. Together, fields share some."""

    name: str
    prefix: int
    """After the instructions: the context, and any lead before it."""
    tree: int


@attrs.frozen
class Explanation:
    shared: str
    shared_tokens: int
    queries: tuple[ExplainedQuery, ...]
    costs: tuple[FieldCost, ...]


def explain(
    solve: Callable[[StructuredSchema, RequestInputs], Job[Any]],
    schema: StructuredSchema,
    prompt: Prompt,
    executor: Executor,
    inputs: RequestInputs,
) -> Job[Explanation]:
    """A job that asks nothing of the model. It is one so that it runs on the worker thread."""
    yield []
    tokenizer, shared = prompt.tokenizer, prompt.instructions
    queries = tuple(
        ExplainedQuery(
            query,
            tokenizer.decode(query.prefix[shared_length(query.prefix, shared) :]),
            executor.cached_length(query, inputs.namespace),
            _segments(query.tree, tokenizer),
        )
        for query in next(solve(schema, inputs), [])
    )
    costs = []
    for name in schema.fields:
        own = next(solve(schema.only([name]), inputs), [])
        prefix = max((len(q.prefix) - shared_length(q.prefix, shared) for q in own), default=0)
        costs.append(FieldCost(name, prefix, sum(len(query.tree) for query in own)))
    return Explanation(tokenizer.decode(shared), len(shared), queries, tuple(costs))


def _segments(tree: TokenTree, tokenizer: ChatTokenizer) -> tuple[Segment, ...]:
    def below(node: int) -> list[int]:
        found = tree.ancestry[:, node] & (tree.depths == tree.depths[node] + 1)
        return np.flatnonzero(found).tolist()

    def segment(first: int) -> Segment:
        run = [first]
        while len(children := below(run[-1])) == 1 and run[-1] not in tree.edge_nodes:
            run += children
        choices = tree.edge_tokens[tree.edge_nodes == run[-1]].tolist()
        return Segment(
            tokenizer.decode(tree.tokens[run].tolist()),
            len(run),
            tuple(tokenizer.decode([token]) for token in choices),
            tuple(map(segment, children)),
        )

    return tuple(map(segment, np.flatnonzero(tree.depths == 0).tolist()))
