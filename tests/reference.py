"""The plain way to the engine's numbers: each path alone, through the untouched model.

Nothing here uses the engine's forest, masks, cache or output head.
"""

from collections import defaultdict
from functools import cache

import numpy as np

from pcd.context import as_context
from pcd.job import Tally
from pcd.readout import Readout
from pcd.request import Request
from pcd.schema import as_schema
from pcd.tree import Reading


class StockTorch:
    def __init__(self, folder):
        import torch
        from transformers import AutoModelForCausalLM

        self._model = AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager"
        ).requires_grad_(False)

    def logits(self, tokens):
        import torch

        return self._model(torch.tensor([tokens]), logits_to_keep=1).logits[0, -1].numpy()

    def states(self, tokens, layer):
        import torch

        output = self._model(torch.tensor([tokens]), output_hidden_states=True, logits_to_keep=1)
        return output.hidden_states[layer][0].numpy()


class StockMlx:
    def __init__(self, folder):
        import mlx.core as mx
        from mlx_lm.utils import load_model

        self._model, _ = load_model(folder)
        self._model.set_dtype(mx.float32)

    def logits(self, tokens):
        import mlx.core as mx

        return np.array(self._model(mx.array([tokens]))[0, -1])


STOCK = {"torch": StockTorch, "mlx": StockMlx}


def softmax(logits):
    weights = np.exp(np.asarray(logits, dtype=float) - np.max(logits))
    return weights / weights.sum()


def path_to(crown, node):
    return tuple(crown.tokens[crown.ancestry[node]].tolist())


def branch_probs(stock, tree):
    """The probability of each of the tree's edges, among those of its branch."""
    crown = tree.crown
    branches = np.split(np.arange(len(crown.edge_nodes)), crown.branch_starts[1:])
    probs = []
    for edges in branches:
        logits = stock.logits(tree.stem + path_to(crown, crown.edge_nodes[edges[0]]))
        probs += list(softmax(logits[crown.edge_tokens[edges]]))
    return np.array(probs)


def choice_probs(stock, prompt, choices):
    """The product of the softmaxes along each choice's tokens, wherever the choices part."""
    following = defaultdict(set)
    for tokens in choices:
        for at, token in enumerate(tokens):
            following[tokens[:at]].add(token)

    @cache
    def step(said):
        options = sorted(following[said])
        probs = softmax(stock.logits(prompt + said)[options]) if len(options) > 1 else [1.0]
        return dict(zip(options, probs, strict=True))

    return [np.prod([step(c[:at])[token] for at, token in enumerate(c)]) for c in choices]


def reference_probs(stock, engine, context, schema):
    """Each field's probabilities when it is asked alone, and `stock` runs each of its paths."""
    task, probs = engine.task(as_context(context), Tally()), {}
    for name, field in as_schema(schema).fields.items():
        job, readings = Readout([field], engine.runtime).solve(task), None
        try:
            while True:
                trees = job.send(readings)
                readings = [_reading(stock, tree) for tree in trees]
        except StopIteration as done:
            probs[name] = done.value[name].probs
    return probs


def _reading(stock, tree):
    states = tuple(
        np.array(
            [stock.states(tree.stem + path_to(tree.crown, n), read.layer)[-1] for n in read.nodes]
        )
        for read in tree.crown.states
    )
    return Reading(np.log(branch_probs(stock, tree)), np.zeros(0), states)


def probs_of(decision):
    return {name: result.probs for name, result in decision.fields.items()}


def largest_difference(found, expected):
    """Between the probabilities of the fields in `expected`, and theirs in `found`."""
    assert all(found[name].keys() == probs.keys() for name, probs in expected.items())
    return max(abs(found[name][v] - p) for name in expected for v, p in expected[name].items())


def assert_same(decision, other):
    assert largest_difference(probs_of(decision), probs_of(other)) < 1e-4


def read(engine, *trees, namespace=""):
    """The engine's readings of `trees`, and what they cost."""

    def job():
        return (yield list(trees))

    request = Request(job(), namespace=namespace)
    return engine.run(request), request.tally
