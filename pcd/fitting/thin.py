"""Gives a chance to the choices that the rows say too little about.

Likelihood alone would never let them win. Each is raised until it takes a small, fixed share of
the held-out rows that were answered rightly, so the price is known.
"""

import attrs
import numpy as np

from pcd.field import Value
from pcd.fitting.blend import Floats
from pcd.fitting.column import Column
from pcd.fitting.model import CatchAll, top_odds
from pcd.fitting.selection import Candidate

UNSEEN_PRICE = 0.01
CATCH_ALL_PRICE = 0.04
# With this many rows, or this share of them, a catch-all is learnt like any choice.
_ENOUGH_ROWS = 30
_ENOUGH_SHARE = 0.1
_HAIR = 1e-6


def raise_thin(column: Column, candidate: Candidate, catch_all: Value) -> Candidate:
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
