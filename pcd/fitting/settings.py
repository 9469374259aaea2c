"""The `[fitted]` table of a config."""

import attrs

from pcd.field import Value
from pcd.structure import Invalid, within

CONFIDENCE = 0.9


@attrs.frozen
class Guarantee:
    """The most error that a user accepts among the answers given.

    It is asked of each fitted field by itself, of one `field`, of the answers that give one
    `choice` of that field, or of the whole `record`, which is wrong if any field is.
    """

    error: float = attrs.field(validator=within(0.0001, 0.5))
    field: str | None = None
    choice: Value = None
    record: bool = False
    confidence: float = attrs.field(default=CONFIDENCE, validator=within(0.5, 0.9999))
    """The chance, over the draw of the labelled rows, that the guarantee is true."""

    def __attrs_post_init__(self) -> None:
        if self.choice is not None and self.field is None:
            raise Invalid("choice", "needs a field")
        if self.record and self.field is not None:
            raise Invalid("record", "covers all fields, so it cannot name one")


@attrs.frozen
class FittedConfig:
    path: str | None = None
    unfitted: tuple[str, ...] = ()
    """Fields that ignore the file."""
    guarantees: tuple[Guarantee, ...] = ()
    """They are added to the file's own."""

    def __attrs_post_init__(self) -> None:
        if self.guarantees and self.path is None:  # Or they would be ignored, unnoticed.
            raise Invalid("path", "is missing; guarantees need a fitted file")
