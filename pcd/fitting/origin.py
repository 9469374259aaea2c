"""Checks that a fitted model meets the models and the fields that it was fitted with."""

import hashlib
from collections.abc import Mapping

from pcd.calibration.startup import subject_of
from pcd.errors import PcdError, quote
from pcd.field import Field, as_key
from pcd.fitting.features import EMBEDDING
from pcd.fitting.model import FieldModel, FittedModel, Origin
from pcd.runtime import Runtime

REFIT = "refit with `pcd fit CONFIG FILE -o OUT`"


class FittedError(PcdError):
    """A fitted file is damaged, or was made for another model or other fields."""


def origin_of(runtime: Runtime, fields: Mapping[str, FieldModel]) -> Origin:
    """Only what `fields` depend on, so that a change to anything else needs no refit."""
    embeds = any(EMBEDDING in field.head.weights for field in fields.values())
    reads_out = any(field.readout_weight for field in fields.values())
    subject, calibration = subject_of(runtime), runtime.calibration
    # Not the calibration's weights: each float type has its own, with much the same effect.
    probing = calibration.record and calibration.record.subject.thorough
    readout = (subject.prompt, subject.embedder, calibration.temperature, probing)
    return Origin(
        model_name=runtime.model.name,
        model=subject.model + (subject.quantize or ""),
        embedder=subject.embedder if embeds else None,
        readout=hashlib.sha256(repr(readout).encode()).hexdigest() if reads_out else None,
    )


def check_origin(model: FittedModel, runtime: Runtime) -> None:
    then, now = model.origin, origin_of(runtime, model.fields)
    if now.model != then.model:
        raise FittedError(
            f"the fields were fitted on the model {quote(then.model_name)}, and "
            f"{quote(now.model_name)} has other weights, or another quantization; "
            f"load that model, or {REFIT}"
        )
    needs_embedder = any(EMBEDDING in field.head.weights for field in model.fields.values())
    if needs_embedder and now.embedder != then.embedder:
        raise FittedError(f"the fields were fitted with another embedder; restore it, or {REFIT}")
    if now.readout and now.readout != then.readout:
        raise FittedError(
            "the fields were fitted with another prompt, temperature or calibration; "
            f"restore those, or {REFIT}"
        )


def check_field(then: Field, now: Field) -> None:
    before, after = _meaning(then), _meaning(now)
    if changed := [key for key in before if before[key] != after[key]]:
        raise FittedError(
            f"fields.{now.name}: its {' and '.join(changed)} changed since it was fitted; {REFIT}, "
            f"or run this field unfitted with unfitted = [{quote(now.name)}] in [fitted]"
        )


def _meaning(field: Field) -> dict[str, object]:
    """What a field asks. Its place in the output, its floors and its fallback may change."""
    options = [(as_key(choice.value), choice) for choice in field.options]
    return {
        "type": field.type,
        "description": field.description or field.label,
        "choices": options if field.type == "score" else dict(options),
        "temperature": field.temperature,
        "proposer": (field.proposer, field.proposer_args),
    }
