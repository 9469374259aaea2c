"""The contract between a proposer and the engine."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Literal, Protocol, get_args, runtime_checkable

import attrs

from pcd.errors import PluginError, quote, suggest
from pcd.plugins import blaming
from pcd.prompt.context import Context
from pcd.prompt.wording import one_line
from pcd.schema.field import MAX_CHOICES, Field, Value, as_key, is_value

Layout = Literal["boolean", "enum", "long_enum", "score", "blend", "shortlist"]
"""The ways of asking that a model is calibrated for."""


def _spellings(texts: Iterable[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)


@attrs.frozen
class Candidate:
    value: Value
    spellings: tuple[str, ...] = attrs.field(default=(), converter=_spellings)
    """Ways for the model to say it, whose probabilities add up. By default, the value."""
    description: str | None = None
    prior: float = 0.0
    """A log-score that is added to the model's."""

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(map(one_line, self.spellings or (as_key(self.value),)))


def _candidates(candidates: Iterable[Candidate]) -> tuple[Candidate, ...]:
    return tuple(candidates)


@attrs.frozen
class Proposal:
    """With no candidate the field abstains, and with one it needs no model."""

    candidates: tuple[Candidate, ...] = attrs.field(converter=_candidates)
    lead: str | None = None
    """Shows the options; by default, the prompt format does. It may go before the context."""
    tail: str | None = None
    """Follows the context; by default, the prompt format asks the field's question."""
    separator: str = " "
    """Goes between the tail and a candidate."""
    contrast: float = 0.0
    """How much of each candidate's score on an empty context is subtracted."""
    weight: float = 1.0
    """How much the model's scores count beside the priors, before any calibration."""
    steady: bool = False
    """The lead is the same for many contexts, so it is worth caching. A static one always is."""
    left_out: Mapping[Value, float] = attrs.field(factory=dict, hash=False)
    """The priors of values that the model is not asked about, but that still get a probability."""
    layout: Layout | None = None
    """Which of the model's calibrations applies. With none, its scores are taken as they are."""

    @property
    def is_yes_or_no(self) -> bool:
        said = [(candidate.value, candidate.texts) for candidate in self.candidates]
        return self.layout == "boolean" and said == [(True, ("Yes",)), (False, ("No",))]

    @property
    def options(self) -> list[tuple[str, str | None]]:
        """Each candidate's name and description, as a list of options shows them."""
        return [(candidate.texts[0], candidate.description) for candidate in self.candidates]


@runtime_checkable
class FieldProposer(Protocol):
    """One that ignores the context can set `static = True`, and is then asked only once."""

    def propose(self, field: Field, context: Context) -> Proposal: ...


def is_static(proposer: FieldProposer) -> bool:
    return bool(getattr(proposer, "static", False))


def checked_proposal(proposer: FieldProposer, field: Field, context: Context) -> Proposal:
    """Asks a proposer, and blames it by name for an exception or a broken contract."""
    who = f"fields.{field.name}: {type(proposer).__name__}"
    with blaming(who):
        proposal = proposer.propose(field, context)
    if problem := _problem(field, proposal):
        raise PluginError(f"{who} {problem}")
    return proposal


def _problem(field: Field, proposal: object) -> str | None:
    if not isinstance(proposal, Proposal):
        return f"returned {quote(proposal)}, not a Proposal"
    if len(proposal.candidates) > MAX_CHOICES:
        return f"offered more than {MAX_CHOICES:,} candidates"
    if not all(isinstance(text, str | None) for text in (proposal.lead, proposal.tail)):
        return "gave a lead or a tail that is not a string"
    if not isinstance(proposal.separator, str):
        return "gave a separator that is not a string"
    if not (_is_finite(proposal.weight) and proposal.weight >= 0):
        return "gave a weight that is not a finite number of at least 0"
    if not _is_finite(proposal.contrast):
        return "gave a contrast that is not a finite number"
    if proposal.layout not in (None, *(layouts := get_args(Layout))):
        return (
            f"named the unknown layout {quote(proposal.layout)}{suggest(proposal.layout, layouts)}"
        )
    if not (isinstance(left_out := proposal.left_out, Mapping) and all(map(is_value, left_out))):
        return "gave a left_out that is no table of JSON strings, numbers or booleans"
    if not all(prior == -math.inf or _is_finite(prior) for prior in left_out.values()):
        return "left out a value with a prior that is not a finite number"
    allowed = {(type(choice.value), choice.value) for choice in field.options}
    seen: set[Value] = set()
    for candidate in proposal.candidates:
        if not isinstance(candidate, Candidate):
            return f"offered {quote(candidate)}, not a Candidate"
        value = candidate.value
        if not is_value(value):
            return f"offered {quote(value)}, which is no JSON string, number or boolean"
        if value in seen:
            return f"offered {quote(value)} twice"
        if allowed and (type(value), value) not in allowed:
            return f"offered {quote(value)}, which is not among the field's choices"
        if not all(isinstance(text, str) and text.strip() for text in candidate.spellings or ["."]):
            return f"gave {quote(value)} a spelling that is empty or not a string"
        if not isinstance(candidate.description, str | None):
            return f"gave {quote(value)} a description that is not a string"
        if not _is_finite(candidate.prior):
            return f"gave {quote(value)} a prior that is not a finite number"
        seen.add(value)
    if proposal.layout == "boolean" and not _is_yes_then_no(proposal):
        return (
            'named the layout "boolean", which needs the candidates True and False, in that order'
        )
    if not seen.isdisjoint(proposal.left_out):
        return "both offered a value and left it out"
    if allowed and not allowed.issuperset((type(value), value) for value in proposal.left_out):
        return "left out a value that is not among the field's choices"
    return None


def _is_finite(number: object) -> bool:
    return isinstance(number, Real) and math.isfinite(number)


def _is_yes_then_no(proposal: Proposal) -> bool:
    values = [candidate.value for candidate in proposal.candidates]
    return len(values) < 2 or ([*map(repr, values)] == ["True", "False"] and not proposal.left_out)
