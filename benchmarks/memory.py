"""Measures of resident memory in MB, each for a new process to run."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.settings import Model

STATUS = Path("/proc/self/status")
MB = 1e6

_LIBRARIES = {"torch": "transformers.models.llama.modeling_llama", "mlx": "mlx_lm"}


def bare_runtime(model: Model) -> float:
    """The tensor library and its model code, with no model."""
    import_module(_LIBRARIES[model.backend])
    return peak()


def peaks(model: Model, budget: int, schema: Any, contexts: Sequence[str]) -> list[float]:
    """The peak so far, after loading and after each context."""
    with model.load(cache={"max_bytes": budget}) as engine:
        found = [peak()]
        for context in contexts:
            engine.decide(context, schema)
            found.append(peak())
        return found


def peak() -> float:
    """This process's peak so far."""
    # getrusage will not do, since a process inherits its parent's peak.
    lines = dict(line.split(":", 1) for line in STATUS.read_text().splitlines())
    return int(lines["VmHWM"].removesuffix("kB")) * 1024 / MB
