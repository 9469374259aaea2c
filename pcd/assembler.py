"""Turns probabilities into results: picks each value, or abstains."""

from collections.abc import Mapping

from pcd.decision import Answer, FieldResult, OutputConfig
from pcd.field import Field, as_key
from pcd.schema import StructuredSchema


def assemble(
    schema: StructuredSchema, answers: Mapping[str, Answer], output: OutputConfig
) -> dict[str, FieldResult]:
    return {name: conclude(field, answers[name], output) for name, field in schema.fields.items()}


def conclude(field: Field, answer: Answer, output: OutputConfig) -> FieldResult:
    prob = max(answer.probs.values(), default=0.0)
    # A tie goes by spelling, not by the schema's order.
    best = min((value for value, p in answer.probs.items() if p == prob), key=as_key, default=None)
    least = field.threshold(best)
    unsure = prob < (output.min_prob if least is None else least)
    abstained = answer.abstain or not answer.probs or unsure
    value = field.fallback if abstained else best
    return FieldResult(value, prob, answer.probs, abstained, best, answer.calibration, field.path)
