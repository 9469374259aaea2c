"""What a run was asked to measure."""

from pathlib import Path
from typing import Any

import attrs

from pcd import Engine


@attrs.frozen
class Model:
    """A model and the way it is run, which is the same for every contender."""

    name: str
    backend: str
    dtype: str
    device: str

    @classmethod
    def of(cls, engine: Engine) -> "Model":
        info = engine.model
        return cls(info.name, info.backend, info.dtype, info.device)

    def load(self, **options: Any) -> Engine:
        """A further engine, for a benchmark that needs options of its own."""
        return Engine.load(self.name, self.backend, self.dtype, **options)

    def __str__(self) -> str:
        return f"{Path(self.name).name.replace('-Instruct', '')}, {self.backend} {self.dtype}"


@attrs.frozen
class Settings:
    """The command-line options of the same names, which conftest.py describes."""

    rounds: int
    seconds: float
    rows: int
