"""A model's calibration as a file."""

import hashlib
import json
import math
from os import PathLike
from pathlib import Path

import attrs

from pcd.atomic import draft_of
from pcd.calibration.judge import Judge
from pcd.calibration.terms import FITTED
from pcd.errors import ModelError, SchemaError, first_line
from pcd.formats import WORKSHEET
from pcd.proposers.base import Layout
from pcd.validation import Invalid, structure

SHIPPED = Path(__file__).parent / "shipped"


@attrs.frozen
class Subject:
    """What was calibrated. The model, the prompt and the embedder are known by their content."""

    model: str
    dtype: str
    quantize: str | None
    prompt: str
    embedder: str | None
    thorough: bool = False
    """On all the probes, not a sample."""

    @property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(attrs.astuple(self)).encode()).hexdigest()[:32]


@attrs.frozen
class Record:
    name: str
    """The model's, for people."""
    subject: Subject
    weights: dict[Layout, dict[str, float]]
    judge: Judge | None = None
    """It comes before the weights of booleans."""
    prompt_format: str = WORKSHEET

    def __attrs_post_init__(self) -> None:
        for layout, weights in self.weights.items():
            if weights.keys() != set(FITTED[layout]) or not all(
                map(math.isfinite, weights.values())
            ):
                raise Invalid("weights", f"{layout} needs numbers for {', '.join(FITTED[layout])}")

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Record":
        try:
            record: Record = structure(json.loads(Path(path).read_bytes()), cls)
        except (OSError, ValueError, RecursionError, SchemaError) as error:
            raise ModelError(f"cannot read the calibration {path}: {first_line(error)}") from None
        return record

    def serves_quantization(self, quantize: str | None) -> bool:
        """A few slopes serve in 8 bits and in more, but a judge reads the hidden states."""
        both = {self.subject.quantize, quantize}
        return len(both) == 1 or (not self.judge and both == {None, "int8"})

    def differences(self, wanted: Subject) -> list[str]:
        """Why it cannot stand in for `wanted`. Between float types the weights hardly move."""
        parts = ["model", *["quantize"] * (not self.serves_quantization(wanted.quantize)), "prompt"]
        parts += ["embedder"] if wanted.embedder else []
        return [part for part in parts if getattr(self.subject, part) != getattr(wanted, part)]

    def save(self, path: str | PathLike[str]) -> None:
        with draft_of(path) as draft:
            draft.write_text(json.dumps(attrs.asdict(self), indent=2) + "\n", encoding="utf-8")


def shipped() -> list[Record]:
    return [Record.read(file) for file in sorted(SHIPPED.glob("*.json"))]
