"""A batch's peak memory, for a new process to run. It has no model, which would hide a leak."""

from pathlib import Path
from typing import Any

from benchmarks import memory
from pcd.batch import label_file
from pcd.testing import ScriptedEngine

FIELDS = {"spam": {"type": "boolean"}}


def peak(source: Path) -> float:
    def script(_: object) -> dict[str, Any]:
        engine.contexts.clear()
        return {"spam": True}

    engine = ScriptedEngine(script, fields=FIELDS)
    label_file(engine, source, source.with_stem("out"), restart=True)
    return memory.peak()
