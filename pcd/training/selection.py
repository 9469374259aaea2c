"""Chooses, by held-out log loss, the cheapest way to answer that is as good as the best."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from pcd.fitted.model import CatchAll, FieldModel, Linear, layer_of, top_odds
from pcd.schema.field import Value
from pcd.tokens import Floats, Ints
from pcd.training.dataset import Column
from pcd.training.heads import Expert, Head, combine
from pcd.training.stacking import Scorer, blend, losses

# "As good" is within this share of the best loss, plus this many nats.
_RELATIVE_MARGIN = 0.02
_ABSOLUTE_MARGIN = 0.003
# A readout with more than this many times the head's loss has little to add to it.
_USEFUL_READOUT = 1.2
_SMALL_LOSS = 0.15

UNSEEN_PRICE = 0.01
CATCH_ALL_PRICE = 0.04
# With this many rows, or this share of them, a catch-all is learnt like any choice.
_ENOUGH_ROWS = 30
_ENOUGH_SHARE = 0.1
_HAIR = 1e-6


@attrs.frozen(eq=False)
class Candidate:
    """`held_out` has the log-probabilities of the column's first rows, each by an unseen model."""

    model: FieldModel
    held_out: Floats


def shallowest_heads(
    experts: Mapping[Column, Sequence[Expert]], depths: Sequence[int]
) -> tuple[int, dict[Column, Head]]:
    """The depth is chosen for all fields together, since the deepest one sets the cost."""
    options = [
        {
            column: combine(
                [e for e in found if layer_of(e.block) <= depth], _labels(column, found[0].held_out)
            )
            for column, found in experts.items()
        }
        for depth in depths
    ]
    means = [np.mean([_loss(c, head.held_out).mean() for c, head in o.items()]) for o in options]
    chosen = next(at for at, mean in enumerate(means) if mean <= _as_good_as(min(means)))
    return depths[chosen], options[chosen]


def readout_may_help(column: Column, head: Head | None, readout: Floats) -> bool:
    """Whether the readout of a few rows is good enough to pay for that of more."""
    if head is None:
        return True
    own = _loss(column, head.held_out)
    close = _loss(column, readout).mean() < _USEFUL_READOUT * own[: len(readout)].mean()
    return bool(close and own.mean() > _SMALL_LOSS)


def choose(column: Column, head: Head | None, readout: Floats, may_help: bool) -> Candidate:
    """The head, the readout with a temperature and a bias, or a blend: in order of cost."""
    if head is None:
        return _with_readout(column, None, readout)
    alone = Candidate(FieldModel(column.values, head.model), head.held_out)
    if not may_help:
        return alone
    rivals = [_with_readout(column, None, readout), _with_readout(column, head, readout)]
    least = min(_loss(column, rival.held_out).mean() for rival in rivals)
    rival = next(r for r in rivals if _loss(column, r.held_out).mean() <= _as_good_as(least))
    own, other = _loss(column, head.held_out[: len(readout)]), _loss(column, rival.held_out)
    # The readout saw only a sample, so its lead must also outlast the luck of that draw.
    unseen = 1 - len(readout) / len(head.held_out)
    luck = (own - other).std() * np.sqrt(max(unseen, 0) / len(readout))
    return rival if own.mean() > _as_good_as(other.mean()) + luck else alone


def _with_readout(column: Column, head: Head | None, readout: Floats) -> Candidate:
    labels = _labels(column, readout)
    if head is None:
        mix = blend([Scorer(readout, usual_weight=1.0, spread=0.7)], labels)
        linear = Linear({}, mix.bias)
    else:
        own = Scorer(head.held_out[: len(readout)], usual_weight=0.7, spread=0.3)
        mix = blend([own, Scorer(readout, usual_weight=0.5, spread=0.4)], labels)
        share = mix.weights[0]
        weights = {block: share * matrix for block, matrix in head.model.weights.items() if share}
        linear = Linear(weights, share * head.model.bias + mix.bias)
    return Candidate(FieldModel(column.values, linear, float(mix.weights[-1])), mix.held_out)


def _labels(column: Column, scores: Floats) -> Ints:
    return column.labels[: len(scores)]


def _loss(column: Column, log_probs: Floats) -> Floats:
    return losses(log_probs, _labels(column, log_probs))


def _as_good_as(loss: float) -> float:
    return loss * (1 + _RELATIVE_MARGIN) + _ABSOLUTE_MARGIN


def raise_thin(column: Column, candidate: Candidate, catch_all: Value) -> Candidate:
    """Gives a chance to the choices that the rows say too little about.

    Likelihood alone would never let them win. Each is raised until it takes a small, fixed share of
    the held-out rows that were answered rightly, so the price is known.
    """
    model, logits = candidate.model, candidate.held_out
    right = logits.argmax(1) == column.labels[: len(logits)]
    if not right.any():
        return candidate
    unseen = column.counts == 0
    catcher = None if catch_all is None else column.values.index(catch_all)
    if catcher is not None:
        unseen[catcher] = False
    if unseen.any():
        leads = logits[right].max(1) - logits[right][:, unseen].max(1)
        lift = unseen * _just_under(leads, UNSEEN_PRICE)
        model = attrs.evolve(model, head=attrs.evolve(model.head, bias=model.head.bias + lift))
        logits = logits + lift
    enough = min(_ENOUGH_ROWS, _ENOUGH_SHARE * len(column.rows))
    if catcher is not None and column.counts[catcher] < enough:
        odds = _just_under(top_odds(logits[right]), CATCH_ALL_PRICE)
        model = attrs.evolve(model, catch_all=CatchAll(catcher, odds))
    return Candidate(model, logits)


def _just_under(scores: Floats, share: float) -> float:
    return float(np.quantile(scores, share, method="lower")) - _HAIR
