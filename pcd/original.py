"""The call of the original algorithm's library, on this engine."""

import threading
from functools import cache
from typing import Any

from pcd.decider import Decider
from pcd.engine import Engine
from pcd.schema import SchemaLike, as_schema

_loading = threading.Lock()


def run_parallel_generation(
    context: object, schema: SchemaLike, engine: Decider | None = None
) -> dict[str, Any]:
    """Without `engine`, the default model is loaded once and kept."""
    checked = as_schema(schema)
    if engine is None:
        with _loading:
            engine = _default_engine()
    decision = engine.decide(context, checked)
    return {
        "elapsed_ms": decision.stats.elapsed_ms,
        "sequential_forward_passes": decision.stats.forward_passes,
        "parsed_json": {
            name: {"value": result.value, "prob": result.prob}
            for name, result in decision.fields.items()
        },
    }


@cache
def _default_engine() -> Engine:
    return Engine.load()
